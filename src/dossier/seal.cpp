#include "tpu_run/dossier/seal.hpp"

#include <algorithm>

#include "tpu_run/dossier/elsewhere.hpp"
#include "tpu_run/dossier/summary.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run {

constexpr std::size_t kStderrTailBytes = 4000;

void KnownDigests::insist(const std::string& path, std::string digest) {
  insisted_[path] = std::move(digest);
}

void KnownDigests::remember(const std::string& path, std::string digest, const FileStamp& stamp) {
  remembered_[path] = {std::move(digest), stamp};
}

void KnownDigests::merge(const KnownDigests& newer) {
  for (const auto& [path, digest] : newer.insisted_) insisted_[path] = digest;
  for (const auto& [path, entry] : newer.remembered_) remembered_[path] = entry;
}

Manifest KnownDigests::manifest_for(const fs::path& root, const Strings& files) const {
  auto manifest = insisted_;
  Strings unknown;
  for (const auto& path : files) {
    // History is only ever inherited, so a file slipped in there stays an added one.
    if (manifest.contains(path) || path.starts_with(std::string(kHistoryFolder) + '/')) continue;
    const auto entry = remembered_.find(path);
    if (entry != remembered_.end() && entry->second.second == stamp_of(root / path)) {
      manifest[path] = entry->second.first;
    } else {
      unknown.push_back(path);
    }
  }
  // The manifest must not outlive the bytes that it cites.
  sync_files(root, unknown);
  manifest.merge(hash_files(root, unknown));
  return manifest;
}

Json seal_attempt(const fs::path& root, RunRecord& run, const Tally& tally, KnownDigests known) {
  remove_drafts(root);
  const auto listing = list_sealed(root);
  run.stderr_tail = read_tail(root / kStderrFile, kStderrTailBytes);
  run.unhashed = listing.others;
  auto summary = summarize(tally, run, read_earlier_total(root, run));
  const auto summary_text = pretty_json(summary);
  const auto run_text = pretty_json(run);
  known.insist(kSummaryFile, sha256(summary_text));
  known.insist(kRunFile, sha256(run_text));
  for (const auto& [path, digest] : stored_elsewhere(root)) known.insist(path, digest);
  const auto manifest = known.manifest_for(root, listing.files);
  AtomicFiles files(root);
  files.add(kSummaryFile, summary_text);
  files.add(kManifestFile, format_manifest(manifest));
  files.barrier();
  files.add(kRunFile, run_text);
  files.commit();
  return summary;
}

}  // namespace tpu_run
