#include "tpu_run/cli/output.hpp"
#include "tpu_run/cli/shared_options.hpp"
#include "tpu_run/launch/verdict.hpp"
#include "tpu_run/launch/worker_setup.hpp"
#include "tpu_run/os/detach.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/os/terminal.hpp"
#include "tpu_run/remote/serve/leftovers.hpp"

namespace tpu_run::cli {
namespace {

Strings host_names(const Placement& placement) {
  Strings names(placement.local_hosts, "this machine");
  for (const auto& host : placement.hosts) names.push_back(host.name());
  return names;
}

int print_plan(const Plan& plan, const Placement& placement, bool as_json) {
  Strings source;
  for (const auto& [path, digest] : plan.source) source.push_back(path);
  // A host fills in its own paths, and finds its own programs.
  const auto command = plan.secrets
                           .mask_json(placement.hosts.empty() ? set_up_worker(plan, "/").arguments
                                                              : plan.config.command)
                           .get<Strings>();
  if (as_json) {
    print_json({{"dry_run", true},
                {"run_dir", plan.root.string()},
                {"config", plan.secrets.mask_config(plan.config)},
                {"command", command},
                {"source", source},
                {"hosts", host_names(placement)},
                {"resume_step", plan.resume_step()}});
    return kExitYes;
  }
  const auto& config = plan.config;
  print_table(
      {{"folder", plan.root},
       {"command", command.empty() ? "the " + config.worker + " worker" : shell_join(command)},
       {"platform", config.platform},
       {"hosts", placement.size() == 0 ? "this machine" : list_briefly(host_names(placement))},
       {"steps", fmt::format("from {} to {}", plan.resume_step(),
                             config.steps ? std::to_string(*config.steps) : "the job's own end")},
       {"timeout", config.timeout ? human_duration(*config.timeout) : "none"},
       {"source", config.built_in() ? "built in"
                  : source.empty()  ? "none"
                                    : list_briefly(source)}});
  log_info("this was a dry run: nothing was started");
  return kExitYes;
}

void announce(const Plan& plan, const Placement& placement) {
  const auto where = placement.local_hosts > 0 ? fmt::format(" as {} hosts", placement.local_hosts)
                     : placement.hosts.empty() ? ""
                                               : " at " + list_briefly(host_names(placement));
  const auto what = fmt::format("{} on {}{}, in {}", plan.secrets.mask(plan.config.name),
                                plan.config.platform, where, plan.root.string());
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

void say_what_next(const Outcome& outcome, const Placement& placement) {
  const auto& run = outcome.run;
  const auto folder = shell_quote(outcome.root.string());
  if (!run.environment_changes.empty())
    log_warning("the environment has changed since the last attempt: " +
                list_briefly(run.environment_changes));
  if (run.bad_events > 0)
    log_warning(fmt::format("{} event line(s) were bad; see {}", run.bad_events,
                            (outcome.root / kBadEventsFile).string()));
  mention_leftovers(outcome.root);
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
  auto hint = run.hint.empty()      ? next
              : run.checkpoint_step ? fmt::format("{}; {}", run.hint, next)
                                    : run.hint;
  if (!placement.hosts.empty() && contains(run.reason, "No such file"))
    hint = "a host gets only the source and what \"inputs\" lists; " + hint;
  const auto host = placement.hosts.size() == 1 ? placement.hosts.front().name() : "";
  const auto where = run.reason.starts_with(host) ? "" : " on " + host;
  // "stopped by SIGINT" needs no heading.
  const auto status = to_string(run.status);
  const auto stop = outcome.signal ? stopped_by(*outcome.signal).reason : run.reason;
  log_error({run.reason.starts_with(status) ? stop + where
                                            : fmt::format("{}{}: {}", status, where, run.reason),
             hint});
}

/// A run that is away may be going on, or have ended unseen. Only its hosts can tell.
void require_home(const fs::path& root) {
  try {
    if (!is_away(root) || fetch_remote(root, {.shows_output = false}).run.status != Status::running)
      return;
  } catch (const StillAway& away) {
    if (away.signal) throw;
    throw Error(fmt::format("{} may still be running; {}", root.string(), away.what()),
                fmt::format("try again once the host answers; if it is gone for good: tpu-run stop "
                            "--host-is-gone {}",
                            shell_quote(root.string())));
  }
  refuse_busy(root);
}

/// A resume goes back to where the run last was, unless it is told otherwise.
Placement choose_placement(const Arguments& arguments, LaunchRequest& request) {
  const bool is_chosen = arguments.has("--ssh") || arguments.has("--hosts");
  if (is_chosen && arguments.has("--here"))
    throw Error("--here excludes --ssh and --hosts", "leave one of them out");
  auto placement = placement_of(arguments);
  if (request.resume && !request.run_dir) request.run_dir = newest_run().root();
  if (request.run_dir && !arguments.has("--dry-run")) require_home(*request.run_dir);
  if (!request.resume || is_chosen || arguments.has("--here")) return placement;
  return last_placement(Dossier(*request.run_dir).root());
}

int run(const Arguments& arguments) {
  LaunchRequest request{
      .sources = config_sources(arguments),
      .run_dir = arguments.get("--run-dir"),
      .resume = arguments.has("--resume"),
      .allow_change = arguments.choices("--allow-change", {"source", "params", "inputs"}),
      .recovery = arguments.get("--recovery")};
  const bool as_json = arguments.json() || !stdout_is_terminal();
  const auto placement = choose_placement(arguments, request);
  if (arguments.has("--dry-run"))
    return print_plan(plan_remote(request, placement), placement, as_json);
  std::optional<Detachment> detachment;
  if (arguments.has("--detach")) {
    if (const auto code = detachment.emplace().foreground_exit_code()) return *code;
  }
  const auto on_opened = [&](const Plan& opened) {
    announce(opened, placement);
    if (!detachment) return;
    as_json ? print_json({{"status", Status::running}, {"run_dir", opened.root.string()}})
            : print_line(opened.root.string());
    log_info(
        fmt::format("detached; next: tpu-run logs -f {0}, tpu-run status {0} or tpu-run stop {0}",
                    shell_quote(opened.root.string())));
    detachment->release();
  };
  const auto outcome = launch_anywhere(request, placement, {.opened = on_opened});
  auto summary = outcome.summary;
  summary.update({{"run_dir", outcome.root.string()}, {"reason", outcome.run.reason}});
  as_json ? print_json(summary) : print_summary(outcome);
  say_what_next(outcome, placement);
  if (outcome.run.status == Status::completed) return kExitYes;
  return outcome.signal ? kExitSignalBase + *outcome.signal : kExitNo;
}

}  // namespace

Command launch_command() {
  return {"launch",
          "Run one job, and write its dossier",
          job_options(placement_options(
              {{"--run-dir", "FOLDER", "the dossier; a new one under runs/ by default"},
               {"--resume", "", "continue that run, or the newest under runs/"},
               {"--allow-change", "source,params,inputs", "resume even though these have changed",
                true},
               {"--recovery", "FILE", "carry the recovery.json from a check of this source"},
               {"--detach", "", "run in the background, and outlive the terminal"},
               {"--dry-run", "", "show what would run, and change nothing"},
               {"--here", "", "resume on this machine a run that was last on an SSH host"}})),
          {"tpu-run launch --platform cpu",
           "tpu-run launch --platform tpu --timeout 2h -- python3 train.py",
           "tpu-run launch --platform tpu --ssh my-tpu-vm", "tpu-run launch --resume --steps 16"},
          run,
          "the job's command; without one, a built-in job runs"};
}

}  // namespace tpu_run::cli
