#pragma once

#include <map>
#include <string>

#include "tpu_run/dossier/checkpoint.hpp"

namespace tpu_run {

/// The files in or at each of `paths`; all relative to `folder`.
Listing list_checkpoint_files(const fs::path& folder, const Strings& paths);

/// A save in files, as it stood when it was reported.
struct ReportedSave {
  Checkpoint checkpoint;  ///< Without digests, until it is captured.
  std::map<std::string, FileStamp> stamps;

  [[nodiscard]] std::uint64_t bytes() const;
};

/// Thrown for a save that cannot count, which is no reason to end the job.
class UnusableSave : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Looks only at metadata, so it is quick. `paths` are the worker's words, and not trusted.
ReportedSave inspect_save(const fs::path& root, std::int64_t step, const Strings& paths);

/// Syncs and hashes the files, after copying them aside if the worker may write them again.
void capture_save(const fs::path& root, ReportedSave& save);

}  // namespace tpu_run
