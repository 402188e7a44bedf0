#include "tpu_run/launch/checkpoints/restore.hpp"

#include <algorithm>

#include "tpu_run/dossier/elsewhere.hpp"
#include "tpu_run/dossier/event_log.hpp"
#include "tpu_run/launch/checkpoints/capture.hpp"
#include "tpu_run/launch/checkpoints/layouts.hpp"
#include "tpu_run/launch/checkpoints/names.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run {
namespace {

/// Empty if it can be trusted.
std::string why_untrusted(const fs::path& root, const RunRecord& run,
                          const Checkpoint& checkpoint) {
  const auto &ours = run.identity, &its = checkpoint.identity;
  if (run.allowed_changes.empty() &&
      (its.worker_hash != ours.worker_hash || its.config_hash != ours.config_hash ||
       its.data_hash != ours.data_hash)) {
    return "it belongs to another job";
  }
  return list_briefly(damaged_files(root, checkpoint));
}

/// With no manifest to go by, the event that carried the state tells whether the record was edited.
bool contradicts_events(const fs::path& root, const RunRecord& run, const Checkpoint& checkpoint) {
  const auto as_restored = try_read_json(root / history_prefix(run.attempt - 1) / kCheckpointFile);
  std::string last_report;
  bool confirmed = false;
  read_event_log(root / kEventsFile, [&](const Event& event) {
    if (!event.has_state || event.step != checkpoint.step) return;
    last_report = event.text;
    confirmed = confirmed || member(event.json(), "state") == checkpoint.state;
  });
  if (!last_report.empty()) return !confirmed;
  return checkpoint.step == run.resume_step && member(as_restored, "step") == checkpoint.step &&
         run.mismatches.empty() && as_restored != Json::parse(checkpoint.serialize());
}

/// A framework that keeps one checkpoint deletes ours while we hash its successor.
std::optional<Checkpoint> adopt_uncommitted(const fs::path& root, const RunRecord& run,
                                            const std::string& layout, int offset,
                                            std::int64_t newest_committed, std::int64_t latest) {
  std::optional<LayoutWatcher::Found> newest;
  read_event_log(root / kEventsFile, [&](const Event& event) {
    if (event.kind == Event::Kind::checkpoint && event.has_path && event.step > newest_committed &&
        event.step <= latest) {
      newest = {event.step.value_or(0), {json_text(member(event.json(), "path"))}};
    }
  });
  if (!layout.empty()) {
    const auto found = LayoutWatcher(layout, root / kCheckpointsFolder, offset, newest_committed)
                           .newly_finished({.ended = true});
    if (!found.empty()) newest = found.back();
  }
  if (!newest) return std::nullopt;
  try {
    auto save = inspect_save(root, newest->step, newest->paths);
    if (save.checkpoint.copied && layout.empty()) return std::nullopt;
    save.checkpoint.copied = false;
    save.checkpoint.identity = run.identity;
    capture_save(root, save);
    return save.checkpoint;
  } catch (const UnusableSave&) {
    return std::nullopt;
  }
}

/// The paths beside the restored one that are drafts, or named like it but with a higher number.
Strings newer_than(const fs::path& folder, const Checkpoint& restored) {
  Strings newer;
  fs::path parent;
  for (const auto& part : fs::path(restored.path)) {
    const NumberedName own(part.string());
    // In "rank0/step-4" only the 4 moves on; in "epoch-3.pt", which holds no step, the 3 does.
    const bool is_only_part = restored.copied && part == restored.path;
    const auto index =
        index_of_step(own, is_only_part ? std::nullopt : std::optional(restored.step))
            .value_or(own.numbers.size());
    for (const auto& name : list_names(folder / parent)) {
      const NumberedName other(name);
      const bool higher = index < std::min(own.numbers.size(), other.numbers.size()) &&
                          other.before(index) == own.before(index) &&
                          other.numbers[index] > own.numbers[index];
      if (name != part && (higher || is_temporary_name(name))) newer.push_back(parent / name);
    }
    parent /= part;
  }
  return newer;
}

Strings unfinished_paths(const fs::path& folder, const std::optional<Checkpoint>& restored,
                         const std::string& layout, bool reports_saves) {
  if (!restored) {
    // A script that neither reports its saves nor has a layout keeps track of them by itself.
    auto names = list_names(folder);
    if (layout.empty() && !reports_saves)
      std::erase_if(names, [](const auto& name) { return !is_temporary_name(name); });
    return names;
  }
  if (restored->is_inline()) return {};
  auto paths = newer_than(folder, *restored);
  bool past_restored = false;
  for (const auto& [number, found] : list_layout(layout, folder)) {
    if (past_restored) paths.insert(paths.end(), found.begin(), found.end());
    past_restored = past_restored || contains(found, restored->path);
  }
  return paths;
}

bool live_path_is_intact(const fs::path& root, Checkpoint restored) {
  restored.copied = false;
  const auto live = list_checkpoint_files(root / kCheckpointsFolder, {restored.path}).files;
  return damaged_files(root, restored).empty() &&
         std::all_of(live.begin(), live.end(),
                     [&](const auto& name) { return restored.files.contains(name); });
}

}  // namespace

RestorePoint find_restore_point(const fs::path& root, const RunRecord& run,
                                const Strings& mismatches, const std::string& layout,
                                int layout_offset, std::optional<std::int64_t> slice_step) {
  RestorePoint point;
  const bool crashed = run.status == Status::crashed;
  std::optional<std::int64_t> pruned_step;
  for (const auto& record : list_checkpoint_records(root)) {
    std::string why;
    try {
      auto checkpoint = read_checkpoint(root / record);
      if (slice_step && checkpoint.step > slice_step) {
        point.rejected.push_back(
            {record,
             fmt::format("step {} is past the last that is sound on every host", checkpoint.step),
             true});
        continue;
      }
      if (point.rejected.empty() && !checkpoint.is_inline() &&
          !fs::exists(root / checkpoint.files_folder() / checkpoint.path)) {
        pruned_step = checkpoint.step;
      }
      const bool edited =
          contains(mismatches, record + " (changed)") ||
          contains(mismatches, record + " (added)") ||
          (crashed && checkpoint.is_inline() && contradicts_events(root, run, checkpoint));
      why = edited ? "it was edited after it was committed" : why_untrusted(root, run, checkpoint);
      if (why.empty()) return {std::move(checkpoint), record, std::move(point.rejected)};
      why = fmt::format("the checkpoint of step {} is damaged: {}", checkpoint.step, why);
    } catch (const Error& error) {
      require_known_schema(try_read_json(root / record), root / record);
      why = error.what();
    }
    point.rejected.push_back({record, why});
  }
  if (crashed && pruned_step)
    point.checkpoint = adopt_uncommitted(root, run, layout, layout_offset, *pruned_step,
                                         slice_step.value_or(INT64_MAX));
  return point;
}

void roll_back_to(const fs::path& root, std::int64_t attempt, const RestorePoint& point,
                  const std::string& layout, TornFiles torn_files) {
  const auto set_aside = [&](const fs::path& path) {
    if (fs::exists(fs::symlink_status(root / path)))
      move_path(root / path, root / kSetAsideFolder / attempt_name(attempt) / path);
  };
  const auto set_aside_unfinished = [&](const std::string& path) {
    const auto live = fs::path(kCheckpointsFolder) / path;
    if (torn_files == TornFiles::leave && fs::is_regular_file(root / live)) return false;
    set_aside(live);
    log_info(fmt::format(
        "{} is unfinished, damaged or newer than the resume's checkpoint; it is now in {}/",
        live.string(), kSetAsideFolder));
    return true;
  };
  const auto& restored = point.checkpoint;
  for (const auto& [step, checkpoint] : read_checkpoints(root)) {
    if (checkpoint.is_inline() || (restored && step <= restored->step)) continue;
    forget_elsewhere(root, checkpoint.paths());
    if (checkpoint.copied) set_aside(checkpoint.files_folder());
  }
  for (const auto& rejected : point.rejected) set_aside(rejected.record);
  if (restored && point.record != kCheckpointFile)
    write_atomically(root, kCheckpointFile, restored->serialize());
  const bool reports_saves =
      !restored && read_recent_events(root / history_prefix(attempt) / kEventsFile).own_step;
  for (const auto& path :
       unfinished_paths(root / kCheckpointsFolder, restored, layout, reports_saves))
    set_aside_unfinished(path);
  // A script may read back the path that it wrote, not the copy that it is given.
  if (restored && restored->copied && !live_path_is_intact(root, *restored) &&
      set_aside_unfinished(restored->path)) {
    fs::copy(root / restored->files_folder(), root / kCheckpointsFolder,
             fs::copy_options::recursive | fs::copy_options::overwrite_existing);
  }
}

}  // namespace tpu_run
