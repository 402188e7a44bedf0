#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tpu_run/dossier/checkpoint.hpp"

namespace tpu_run {

/// The newest checkpoint that verifies, and the newer ones that do not.
struct RestorePoint {
  struct Rejected {
    std::string record;
    std::string why;
    bool is_only_ahead = false;
  };
  std::optional<Checkpoint> checkpoint;
  /// Relative to the dossier. Empty for a save that a crash left finished but not yet committed.
  std::string record;
  std::vector<Rejected> rejected;
};

/// Reads the checkpoint's every byte, and changes none. `mismatches` are this dossier's audit's.
/// With a `slice_step`, nothing past it is taken, and there is no `layout`.
RestorePoint find_restore_point(const fs::path& root, const RunRecord& run,
                                const Strings& mismatches, const std::string& layout,
                                int layout_offset, std::optional<std::int64_t> slice_step = {});

enum class TornFiles : std::uint8_t {
  set_aside,
  /// For a rehearsal, which has to show whether the job would read a file that it half wrote.
  leave,
};

/// Makes `point` the newest thing in sight: all that is damaged, half-written or newer goes to
/// set-aside/, under the attempt that left it. Nothing is deleted.
void roll_back_to(const fs::path& root, std::int64_t attempt, const RestorePoint& point,
                  const std::string& layout, TornFiles torn_files);

}  // namespace tpu_run
