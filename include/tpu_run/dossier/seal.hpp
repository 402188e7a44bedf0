#pragma once

#include <map>
#include <string>

#include "tpu_run/dossier/manifest.hpp"
#include "tpu_run/dossier/tally.hpp"

namespace tpu_run {

/// Digests that need not be computed again when a dossier is sealed.
class KnownDigests {
 public:
  /// What the file must hash to. If it has changed since, or is gone, the manifest will show it.
  void insist(const std::string& path, std::string digest);
  /// What the file hashed to, as long as it has not been written since `stamp`.
  void remember(const std::string& path, std::string digest, const FileStamp& stamp);
  void merge(const KnownDigests& newer);

  [[nodiscard]] Manifest manifest_for(const fs::path& root, const Strings& files) const;

 private:
  Manifest insisted_;
  std::map<std::string, std::pair<std::string, FileStamp>> remembered_;
};

/// Ends an attempt: writes summary.json and SHA256SUMS, and run.json last. So a run.json that says
/// anything but `running` always has its manifest. Returns the summary.
Json seal_attempt(const fs::path& root, RunRecord& run, const Tally& tally, KnownDigests known);

}  // namespace tpu_run
