#include "tpu_run/dossier/audit.hpp"

#include <algorithm>
#include <set>

#include "tpu_run/dossier/archived_manifest.hpp"
#include "tpu_run/dossier/elsewhere.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run {
namespace {

/// Where each file that is present belongs in the manifest, and where it is now.
std::map<std::string, std::string> locate(const Listing& listing, const Manifest& manifest,
                                          const Dossier& dossier, const RunRecord& run) {
  const bool half_archived = dossier.half_archived(run);
  const auto prefix = history_prefix(run.attempt);
  const bool source_archived = half_archived && fs::exists(dossier.root() / prefix / kSourceFolder);
  const auto is_for_next_attempt = [&](const std::string& path) {
    const auto top = path.substr(0, path.find('/'));
    return half_archived &&
           (is_draft(top) ||
            ((top == kWorkerFile || top == kRecoveryFile) && !manifest.contains(top)) ||
            (source_archived && top == kSourceFolder));
  };
  std::map<std::string, std::string> places;
  for (const auto& path : listing.files) {
    if (half_archived && path.starts_with(prefix)) {
      places[path.substr(prefix.size())] = path;
    } else if (!is_for_next_attempt(path)) {
      places.emplace(path, path);
    }
  }
  places.erase(kManifestFile);
  places.erase(kSignatureFile);
  return places;
}

}  // namespace

bool is_bulk(const std::string& path) {
  const auto slash = path.find('/');
  return slash != std::string::npos && path.substr(0, slash) != kSourceFolder;
}

Audit audit_dossier(const Dossier& dossier, const RunRecord& run, AuditDepth depth) {
  Audit audit;
  try {
    const auto text = read_last_manifest(dossier, run);
    audit.id = sha256(text);
    audit.manifest = parse_manifest(text);
  } catch (const Error& error) {
    audit.mismatches.push_back(
        error.error_number() == ENOENT ? std::string(kManifestFile) + " (missing)" : error.what());
    return audit;
  }
  const auto listing = list_sealed(dossier.root());
  const double sealed_at =
      stamp_of(dossier.attempt_file(run, kManifestFile)).value_or(FileStamp{}).modified_s();
  const auto touched_since_sealing = [&](const std::string& path) {
    return stamp_of(dossier.root() / path).value_or(FileStamp{}).may_have_changed_since(sealed_at);
  };
  Manifest found;
  Strings names;
  Strings places;
  for (const auto& [name, place] : locate(listing, audit.manifest, dossier, run)) {
    const auto listed = audit.manifest.find(name);
    if (listed == audit.manifest.end()) {
      found[name] = "";
    } else if (depth == AuditDepth::records_only && is_bulk(name) &&
               !touched_since_sealing(place)) {
      found[name] = listed->second;
    } else {
      names.push_back(name);
      places.push_back(place);
    }
  }
  auto digests = sha256_files(dossier.root(), places);
  for (std::size_t i = 0; i < names.size(); ++i) found[names[i]] = std::move(digests[i]);
  for (const auto& [path, digest] : stored_elsewhere(dossier.root())) {
    const auto listed = audit.manifest.find(path);
    if (listed != audit.manifest.end() && listed->second == digest &&
        found.emplace(path, digest).second)
      audit.elsewhere.push_back(path);
  }
  // A power cut as the manifest moves into history can leave it in both places.
  if (const auto twin = history_prefix(run.attempt) + kManifestFile;
      found.contains(twin) && sha256_file(dossier.root() / twin) == audit.id)
    found.erase(twin);
  const std::set<std::string> unhashed(run.unhashed.begin(), run.unhashed.end());
  for (const auto& other : listing.others) {
    if (!unhashed.contains(valid_utf8(other))) found[other] = "";
  }
  // A copy that follows links turns them into files and folders; they were never vouched for.
  const auto forget = [&](const std::string& path) {
    if (!audit.manifest.contains(path)) found.erase(path);
  };
  for (const auto& link : unhashed) {
    if (!is_bulk(link)) continue;
    forget(link);
    for (const auto& [path, digest] : entries_below(found, link)) forget(fs::path(link) / path);
  }
  audit.mismatches = describe_differences(audit.manifest, found);
  return audit;
}

}  // namespace tpu_run
