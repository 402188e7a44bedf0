#include "tpu_run/rehearse/guard_rails.hpp"

#include "tpu_run/dossier/audit.hpp"
#include "tpu_run/launch/launch.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/side_by_side.hpp"
#include "tpu_run/workers/native_worker.hpp"

namespace tpu_run {
namespace {

Scenario scenario_of(std::string name, bool passed, std::string message) {
  if (passed) return {std::move(name), Scenario::Outcome::passed, std::move(message)};
  return {std::move(name), Scenario::Outcome::failed, "it is not so that " + message, "run_failed",
          "this is a fault in tpu-run; please report it"};
}

void launch_in(const fs::path& root, Json values) {
  const LaunchRequest request{.sources = {.flags = std::move(values), .flags_are_complete = true},
                              .run_dir = root};
  launch(plan_launch(request), request, [](const Plan& /*plan*/) {});
}

RunRecord result_in(const fs::path& root) {
  return is_dossier(root) ? Dossier(root).observed_run() : RunRecord{};
}

}  // namespace

void try_guard_rails(const Config& config, const fs::path& folder, const fs::path& finished_run,
                     CheckResult& result) {
  const auto audit = [&] {
    return audit_dossier(Dossier(finished_run), result_in(finished_run), AuditDepth::every_file);
  };
  const auto id = audit().id;
  auto hurried = config.values;
  hurried.update({{"timeout", 0.001}, {"steps", 1'000'000'000}});
  // As a plain command, the native worker runs on the CPU whatever it is asked for.
  const Json fallen_back{
      {"platform", "tpu"},       {"command", {own_executable().string(), kNativeWorkerCommand}},
      {"source", Json::array()}, {"steps", 2},
      {"checkpoint_every", 2},   {"params", config.params}};
  const auto signal = run_side_by_side({[&] { launch_in(finished_run, config.values); },
                                        [&] { launch_in(folder / "timed-out", hurried); },
                                        [&] { launch_in(folder / "fallen-back", fallen_back); }},
                                       3);
  if (signal) throw Stopped{*signal};
  const auto after = audit();
  result.scenarios.push_back(scenario_of("overwrite", after.id == id && after.mismatches.empty(),
                                         "a second launch into the same folder changes nothing"));
  result.scenarios.push_back(
      scenario_of("deadline", result_in(folder / "timed-out").status == Status::timed_out,
                  "a timeout is recorded as a failure"));
  result.scenarios.push_back(scenario_of("no-fallback",
                                         result_in(folder / "fallen-back").cause == "wrong_backend",
                                         "a CPU job that was asked for a TPU fails"));
}

}  // namespace tpu_run
