#include "tpu_run/launch/launch.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/cli/shared_options.hpp"
#include "tpu_run/launch/worker_setup.hpp"
#include "tpu_run/os/detach.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/os/terminal.hpp"

namespace tpu_run::cli {
namespace {

int print_plan(const Plan& plan, bool as_json) {
  Strings source;
  for (const auto& [path, digest] : plan.source) source.push_back(path);
  const auto command = plan.secrets.mask_json(set_up_worker(plan, "/").arguments).get<Strings>();
  if (as_json) {
    print_json({{"dry_run", true},
                {"run_dir", plan.root.string()},
                {"config", plan.secrets.mask_config(plan.config)},
                {"command", command},
                {"source", source},
                {"resume_step", plan.resume_step()}});
    return kExitYes;
  }
  const auto& config = plan.config;
  print_table(
      {{"folder", plan.root},
       {"command", shell_join(command)},
       {"platform", config.platform},
       {"steps", fmt::format("from {} to {}", plan.resume_step(),
                             config.steps ? std::to_string(*config.steps) : "the job's own end")},
       {"timeout", config.timeout ? human_duration(*config.timeout) : "none"},
       {"source", config.built_in() ? "built in"
                  : source.empty()  ? "none"
                                    : list_briefly(source)}});
  log_info("this was a dry run: nothing was started");
  return kExitYes;
}

void announce(const Plan& plan) {
  const auto what = fmt::format("{} on {}, in {}", plan.secrets.mask(plan.config.name),
                                plan.config.platform, plan.root.string());
  log_info(plan.restored() != nullptr
               ? fmt::format("resuming from step {}: {}", plan.resume_step(), what)
               : "running " + what);
  if (!plan.resumption) return;
  for (const auto& change : plan.resumption->changes)
    log_warning("allowed, and on record: a change of " + change);
}

void print_summary(const Outcome& outcome) {
  const auto figure = [&](const char* key) { return cell(member(outcome.summary, key)); };
  std::vector<Strings> rows{{"status", figure("status")}, {"folder", outcome.root}};
  for (const auto& [label, key] :
       {std::pair{"step", "last_step"}, {"loss", "last_loss"}, {"saved at", "checkpoint_step"}}) {
    if (figure(key) != "-") rows.push_back({label, figure(key)});
  }
  rows.push_back({"time", human_duration(outcome.run.wall_s.value_or(0))});
  print_table(rows);
}

void say_what_next(const Outcome& outcome) {
  const auto& run = outcome.run;
  const auto folder = shell_quote(outcome.root.string());
  if (!run.environment_changes.empty())
    log_warning("the environment has changed since the last attempt: " +
                list_briefly(run.environment_changes));
  if (run.bad_events > 0)
    log_warning(fmt::format("{} event line(s) were bad; see {}", run.bad_events,
                            (outcome.root / kBadEventsFile).string()));
  if (run.status == Status::completed) {
    log_info(fmt::format("completed{}{}; next: tpu-run verify {}", run.reason.empty() ? "" : ": ",
                         run.reason, folder));
    return;
  }
  const auto next =
      run.checkpoint_step
          ? fmt::format("step {} is saved; go on with `tpu-run launch --resume --run-dir {}`",
                        *run.checkpoint_step, folder)
          : fmt::format("nothing was saved; `tpu-run logs {}` shows the job's output", folder);
  const auto hint = run.hint.empty()      ? next
                    : run.checkpoint_step ? fmt::format("{}; {}", run.hint, next)
                                          : run.hint;
  log_error({fmt::format("{}: {}", to_string(run.status), run.reason), hint});
}

int run(const Arguments& arguments) {
  const LaunchRequest request{
      .sources = config_sources(arguments),
      .run_dir = arguments.get("--run-dir"),
      .resume = arguments.has("--resume"),
      .allow_change = arguments.choices("--allow-change", {"source", "params", "inputs"}),
      .recovery = arguments.get("--recovery")};
  const bool as_json = arguments.json() || !stdout_is_terminal();
  auto plan = plan_launch(request);
  if (arguments.has("--dry-run")) return print_plan(plan, as_json);
  std::optional<Detachment> detachment;
  if (arguments.has("--detach")) {
    if (const auto code = detachment.emplace().foreground_exit_code()) return *code;
  }
  const auto outcome = launch(std::move(plan), request, [&](const Plan& opened) {
    announce(opened);
    if (!detachment) return;
    as_json ? print_json({{"status", Status::running}, {"run_dir", opened.root.string()}})
            : print_line(opened.root.string());
    log_info(
        fmt::format("detached; next: tpu-run logs -f {0}, tpu-run status {0} or tpu-run stop {0}",
                    shell_quote(opened.root.string())));
    detachment->release();
  });
  auto summary = outcome.summary;
  summary.update({{"run_dir", outcome.root.string()}, {"reason", outcome.run.reason}});
  as_json ? print_json(summary) : print_summary(outcome);
  say_what_next(outcome);
  if (outcome.run.status == Status::completed) return kExitYes;
  return outcome.signal ? kExitSignalBase + *outcome.signal : kExitNo;
}

}  // namespace

Command launch_command() {
  return {
      "launch",
      "Run one job, and write its dossier",
      job_options({{"--run-dir", "FOLDER", "the dossier; a new one under runs/ by default"},
                   {"--resume", "", "continue that run, or the newest under runs/"},
                   {"--allow-change", "source,params,inputs",
                    "resume even though these have changed", true},
                   {"--recovery", "FILE", "carry the recovery.json from a check of this source"},
                   {"--detach", "", "run in the background, and outlive the terminal"},
                   {"--dry-run", "", "show what would run, and change nothing"}}),
      {"tpu-run launch --platform cpu",
       "tpu-run launch --platform tpu --timeout 2h -- python3 train.py",
       "tpu-run launch --resume --steps 16"},
      run,
      "the job's command; without one, a built-in job runs"};
}

}  // namespace tpu_run::cli
