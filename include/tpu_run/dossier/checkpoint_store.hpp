#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tpu_run/dossier/checkpoint.hpp"

namespace tpu_run {

/// The committed checkpoints of a dossier whose lock is held.
class CheckpointStore {
 public:
  /// With no `keep`, the job's own files are never deleted, and two inline states or copies stay.
  CheckpointStore(fs::path root, std::optional<std::int64_t> keep);

  /// `checkpoints` rise in step, and their files are synced. Durable on return.
  void commit(std::vector<Checkpoint> checkpoints);
  /// These are not pruned, whatever `keep` says. Takes effect at the next commit.
  void hold(std::set<std::int64_t> steps) { held_ = std::move(steps); }
  /// Prunes, as far as `keep` allows any pruning, those between this step and the newest.
  void prune_after(std::int64_t step);
  /// Drops the records of checkpoints that the job has deleted.
  void forget_pruned();

  [[nodiscard]] std::optional<std::int64_t> newest_step() const;

 private:
  struct Entry {
    Checkpoint checkpoint;
    bool has_earlier_record = false;
  };
  /// Of those that are not among the `newest`.
  std::vector<Entry> take_surplus(std::int64_t newest);
  void remove(const std::vector<Entry>& surplus) const;
  void write_records();
  void remove_files(const Checkpoint& checkpoint) const;

  fs::path root_;
  std::optional<std::int64_t> keep_;
  std::set<std::int64_t> held_;
  std::vector<Entry> entries_;
};

}  // namespace tpu_run
