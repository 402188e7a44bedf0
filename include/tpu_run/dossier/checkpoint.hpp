#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tpu_run/dossier/manifest.hpp"
#include "tpu_run/dossier/run_record.hpp"

namespace tpu_run {

/// The record of one checkpoint, as in checkpoint.json. It holds no time and no absolute path.
struct Checkpoint {
  std::int64_t step = 0;
  Identity identity;
  /// Null unless the state is inline.
  Json state;
  /// The built-in workers' state stands at the top level, not under "state".
  bool state_at_top = false;
  /// What the worker wrote, and the files in it, both relative to checkpoints/.
  std::string path;
  Manifest files;
  /// The worker may write `path` again, so the files that count are our copies.
  bool copied = false;
  /// Digests by name, from the worker; null if it gave none.
  Json leaves;

  [[nodiscard]] bool is_inline() const { return state.is_object(); }
  /// Relative to the dossier: the folder that holds `files`.
  [[nodiscard]] fs::path files_folder() const;
  /// Relative to the dossier: each of `files`.
  [[nodiscard]] Strings paths() const;
  /// Relative to the dossier: where the record goes once a newer one is in checkpoint.json.
  [[nodiscard]] fs::path earlier_record_path() const;
  /// With its checksum.
  [[nodiscard]] std::string serialize() const;
};

/// Throws Error for a record that is damaged or of a later format.
Checkpoint read_checkpoint(const fs::path& record);
Checkpoint parse_checkpoint(Json fields, const std::string& origin);
/// All whose records read well, by step. Their files are not looked at.
std::map<std::int64_t, Checkpoint> read_checkpoints(const fs::path& root);

/// checkpoint.json, then the earlier records from the newest down; relative to the dossier.
Strings list_checkpoint_records(const fs::path& root);
/// The step of the newest record that reads well. Its files are not looked at.
std::optional<std::int64_t> newest_checkpoint_step(const fs::path& root);

// For these two, a file that is stored elsewhere with the right digest is there.
bool all_files_exist(const fs::path& root, const Checkpoint& checkpoint);
/// Reads every file. Empty if all match the record.
Strings damaged_files(const fs::path& root, const Checkpoint& checkpoint);

}  // namespace tpu_run
