#include "tpu_run/rehearse/check.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/cli/shared_options.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run::cli {
namespace {

void print_report(const CheckReport& report) {
  const auto& result = report.result;
  std::vector<Strings> rows;
  rows.reserve(result.scenarios.size());
  for (const auto& scenario : result.scenarios)
    rows.push_back({to_string(scenario.outcome), scenario.name, scenario.message});
  print_table(rows);
  print("\n");
  if (!result.compared.empty())
    print_line("compared: " + list_briefly({result.compared.begin(), result.compared.end()}));
  for (const auto& note : result.notes) print_line("note: " + note);
  const auto* failure = result.failure();
  print_line((failure != nullptr ? "FAILED: " : "PASSED: ") +
             json_text(report.recovery["message"]));
  if (failure == nullptr) return;
  if (!failure->consequences.empty())
    print_line("as a consequence, these differ too: " + failure->consequences_text);
  if (!failure->advice.empty()) print_line("what to do: " + failure->advice);
}

int run(const Arguments& arguments) {
  const double start = monotonic_s();
  const std::optional<fs::path> junit = arguments.get("--junit");
  if (junit && (fs::is_directory(*junit) || !junit->has_filename()))
    throw Error("--junit names a folder", "name a file, such as check.xml");
  auto placement = placement_of(arguments);
  placement.lasting = false;
  CheckReport report;
  try {
    report = check({config_sources(arguments), arguments.get("--run-dir"),
                    arguments.get("--attach"), tolerance_of(arguments), placement});
  } catch (const Stopped& stopped) {
    log_info("the check was stopped");
    if (arguments.json()) print_json({{"passed", false}, {"error", "the check was stopped"}});
    return kExitSignalBase + stopped.signal;
  }
  auto document = report.recovery;
  document.erase("source");
  document["run_dir"] = report.kept_in ? Json(report.kept_in->string()) : Json();
  arguments.json() ? print_json(document) : print_report(report);
  if (report.kept_in) log_info(fmt::format("the runs are kept in {}", report.kept_in->string()));
  try {
    if (junit && junit->has_parent_path()) fs::create_directories(junit->parent_path());
    if (junit) write_file(*junit, to_junit(report.result, report.name, monotonic_s() - start));
  } catch (const std::exception& exception) {
    log_error(as_error(exception));
    return kExitNo;
  }
  return report.result.failure() == nullptr ? kExitYes : kExitNo;
}

}  // namespace

Command check_command() {
  return {"check",
          "Interrupt a job, resume it, and compare with an uninterrupted run",
          tolerance_options(job_options(placement_options(
              {{"--run-dir", "FOLDER", "keep the rehearsal there, as a dossier"},
               {"--attach", "RUN", "check that run's job, and add the result to its dossier"},
               {"--junit", "FILE", "write a report that CI systems read"}}))),
          {"tpu-run check", "tpu-run check --steps 12 --junit check.xml -- python3 train.py",
           "tpu-run check --attach runs/first"},
          run,
          "the job's command; without one, the config's or a built-in job"};
}

}  // namespace tpu_run::cli
