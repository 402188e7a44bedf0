#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tpu_run/dossier/names.hpp"
#include "tpu_run/dossier/run_record.hpp"
#include "tpu_run/os/file.hpp"
#include "tpu_run/os/lock.hpp"

namespace tpu_run {

/// "attempt-0001".
std::string attempt_name(std::int64_t attempt);
/// "history/attempt-0001/".
std::string history_prefix(std::int64_t attempt);

/// A run's folder, for reading. Nothing here changes a byte.
class Dossier {
 public:
  /// Throws Error unless `root` holds a run.json.
  explicit Dossier(fs::path root);

  [[nodiscard]] const fs::path& root() const { return root_; }
  /// For a hint that the user can paste.
  [[nodiscard]] std::string quoted() const;

  /// run.json as it stands. Throws Error if it is damaged, foreign or of a later format.
  [[nodiscard]] RunRecord stored_run() const;
  /// The same, but `crashed` if it says `running` and nobody holds the lock. Not for the lock's
  /// owner.
  [[nodiscard]] RunRecord observed_run() const;
  [[nodiscard]] LockState lock_state() const { return probe_lock(root_ / kLockFile); }

  [[nodiscard]] bool is_away() const { return fs::exists(root_ / kAwayFile); }
  /// A resume was cut short while it moved the last attempt into history/.
  [[nodiscard]] bool half_archived(const RunRecord& run) const;
  /// Where one of the last attempt's files is, even then.
  [[nodiscard]] fs::path attempt_file(const RunRecord& run, const fs::path& name) const;

 private:
  fs::path root_;
};

/// For an attempt that says `running`, and whose launcher is gone.
void mark_crashed(RunRecord& run);

bool is_dossier(const fs::path& folder);
/// The runs under runs/, the one opened last at the end.
std::vector<Dossier> list_runs();

}  // namespace tpu_run
