#include "tpu_run/remote/homecoming.hpp"

#include "tpu_run/dossier/history.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/clock.hpp"

namespace tpu_run {
namespace {

void seal_placeholder(const fs::path& root, RunRecord run, const Coordinator::Result& result) {
  run.status = result.refusal_cause == kStoppedEarly ? Status::stopped : Status::failed;
  run.wall_s = 0;
  if (result.refusal) run.cause = result.refusal_cause;
  run.reason =
      result.refusal ? result.refusal->what() : "its host was lost before anything was fetched";
  run.hint = result.refusal ? result.refusal->hint() : "launch it again";
  if (!result.setup_log.empty()) {
    write_atomically(root, kSetupFile, result.setup_log);
    run.hint += fmt::format("; its output is in {}", (root / kSetupFile).string());
  }
  seal_crashed_attempt(Dossier(root), run);
}

}  // namespace

void write_placeholder(const Plan& plan) {
  auto run = first_record(plan);
  run.cause = kNeverStarted;
  run.opened_at = unix_time_s();
  write_records(plan, run, Json::object());
}

bool never_started(const fs::path& root) {
  if (!is_dossier(root) || is_away(root) || !list_checkpoint_records(root).empty()) return false;
  const auto cause = member(try_read_json(root / kRunFile), "cause");
  return cause == kNeverStarted || cause == kSetupFailed || cause == kStoppedEarly;
}

void bring_home(const fs::path& root, const std::optional<Whereabouts>& whereabouts,
                const Coordinator::Result& result) {
  const Dossier dossier(root);
  auto run = dossier.stored_run();
  if (run.status == Status::running && run.cause == kNeverStarted) {
    seal_placeholder(root, run, result);
  } else if (read_slice(root)) {
    seal_slice(root,
               {result.first_in_trouble, result.refusal,
                result.refusal_cause == kStoppedEarly && !result.gave_up_start, result.signal});
  } else if (run.status == Status::running) {
    mark_crashed(run);
    seal_crashed_attempt(dossier, run);
  }
  if (whereabouts) remember_placement(root, *whereabouts);
  mark_home(root);
}

Outcome outcome_in(const fs::path& root) {
  const Dossier dossier(root);
  auto run = dossier.stored_run();
  auto summary = read_json_object_if_any(dossier.attempt_file(run, kSummaryFile));
  return {root, std::move(run), std::move(summary)};
}

}  // namespace tpu_run
