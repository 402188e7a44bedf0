#include "tpu_run/dossier/checkpoint_store.hpp"

#include <algorithm>

#include "tpu_run/dossier/elsewhere.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run {
namespace {

constexpr std::int64_t kOwnCopiesKept = 2;

}  // namespace

CheckpointStore::CheckpointStore(fs::path root, std::optional<std::int64_t> keep)
    : root_(std::move(root)), keep_(keep) {
  for (const auto& record : list_checkpoint_records(root_)) {
    try {
      auto checkpoint = read_checkpoint(root_ / record);
      if (!entries_.empty() && checkpoint.step >= entries_.back().checkpoint.step) continue;
      entries_.push_back({std::move(checkpoint), record != kCheckpointFile});
    } catch (const Error&) {
      continue;  // Left where it is, for the manifest to report.
    }
  }
  std::reverse(entries_.begin(), entries_.end());
}

void CheckpointStore::commit(std::vector<Checkpoint> checkpoints) {
  for (auto& checkpoint : checkpoints) {
    if (newest_step() == checkpoint.step) entries_.pop_back();
    entries_.push_back({std::move(checkpoint)});
  }
  const auto surplus = take_surplus(keep_.value_or(kOwnCopiesKept));
  write_records();
  remove(surplus);
}

void CheckpointStore::prune_after(std::int64_t step) {
  for (const auto& entry : entries_) {
    if (entry.checkpoint.step <= step) held_.insert(entry.checkpoint.step);
  }
  remove(take_surplus(1));
}

void CheckpointStore::remove(const std::vector<Entry>& surplus) const {
  for (const auto& [checkpoint, recorded] : surplus) {
    fs::remove(root_ / checkpoint.earlier_record_path());
    remove_files(checkpoint);
  }
}

void CheckpointStore::forget_pruned() {
  const auto newest = newest_step();
  std::erase_if(entries_, [&](const Entry& entry) {
    if (all_files_exist(root_, entry.checkpoint)) return false;
    fs::remove(root_ / entry.checkpoint.earlier_record_path());
    return true;
  });
  if (newest == newest_step()) return;
  if (entries_.empty()) {
    fs::remove(root_ / kCheckpointFile);
  } else {
    write_records();
  }
}

std::optional<std::int64_t> CheckpointStore::newest_step() const {
  return entries_.empty() ? std::nullopt : std::optional(entries_.back().checkpoint.step);
}

std::vector<CheckpointStore::Entry> CheckpointStore::take_surplus(std::int64_t newest) {
  const auto older = entries_.end() - std::min<std::int64_t>(newest, std::ssize(entries_));
  const auto first = std::stable_partition(entries_.begin(), older, [&](const Entry& entry) {
    return held_.contains(entry.checkpoint.step) ||
           (!keep_ && !entry.checkpoint.is_inline() && !entry.checkpoint.copied);
  });
  std::vector<Entry> surplus(std::make_move_iterator(first), std::make_move_iterator(older));
  entries_.erase(first, older);
  return surplus;
}

void CheckpointStore::write_records() {
  AtomicFiles files(root_);
  for (auto entry = entries_.rbegin() + 1; entry != entries_.rend() && !entry->has_earlier_record;
       ++entry) {
    files.add(entry->checkpoint.earlier_record_path(), entry->checkpoint.serialize());
    entry->has_earlier_record = true;
  }
  files.add(kCheckpointFile, entries_.back().checkpoint.serialize());
  files.commit();
}

void CheckpointStore::remove_files(const Checkpoint& checkpoint) const {
  if (checkpoint.is_inline()) return;
  forget_elsewhere(root_, checkpoint.paths());
  std::error_code already_gone;
  if (checkpoint.copied) fs::remove_all(root_ / checkpoint.files_folder(), already_gone);
  const auto in_use = [&](const Entry& entry) {
    const auto& kept = entry.checkpoint.path;
    return kept == checkpoint.path || is_below(kept, checkpoint.path) ||
           is_below(checkpoint.path, kept);
  };
  if (!keep_ || std::any_of(entries_.begin(), entries_.end(), in_use)) return;
  // A path without the step in it may already hold a save that is yet to be committed.
  auto original = checkpoint;
  original.copied = false;
  if (checkpoint.copied && !damaged_files(root_, original).empty()) return;
  const auto folder = root_ / kCheckpointsFolder;
  fs::remove_all(folder / checkpoint.path, already_gone);
  for (const auto& [name, digest] : checkpoint.files) fs::remove(folder / name, already_gone);
}

}  // namespace tpu_run
