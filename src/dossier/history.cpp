#include "tpu_run/dossier/history.hpp"

#include <array>

#include "tpu_run/dossier/archived_manifest.hpp"
#include "tpu_run/dossier/checkpoint.hpp"
#include "tpu_run/dossier/event_log.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run {
namespace {

constexpr std::array kMovedFiles{kSignatureFile, kSummaryFile, kEventsFile, kBadEventsFile,
                                 kTornEventFile, kStdoutFile,  kStderrFile, kSetupFile};
constexpr std::array kCopiedFiles{kRunFile,        kConfigFile, kEnvironmentFile,
                                  kCheckpointFile, kWorkerFile, kRecoveryFile};

void remember_committed_files(const fs::path& root, KnownDigests& known) {
  for (const auto& record : list_checkpoint_records(root)) {
    try {
      const auto checkpoint = read_checkpoint(root / record);
      for (const auto& [name, digest] : checkpoint.files) {
        const auto path = checkpoint.files_folder() / name;
        if (const auto stamp = stamp_of(root / path)) known.remember(path, digest, *stamp);
      }
    } catch (const Error&) {
      continue;  // The resume reports a damaged record when it looks for one to restore.
    }
  }
}

}  // namespace

void seal_crashed_attempt(const Dossier& dossier, RunRecord& run) {
  const auto& root = dossier.root();
  const auto events = read_event_log(root / kEventsFile);
  if (!events.torn.empty()) {
    write_atomically(root, kTornEventFile, events.torn);
    fs::resize_file(root / kEventsFile, events.whole_bytes);
  }
  if (!events.damage.empty())
    run.mismatches.push_back(fmt::format("attempt {}: {}", run.attempt, events.damage));
  run.checkpoint_step = newest_checkpoint_step(root);
  // All that is known is that it lived until its last event.
  if (events.tally.last_time) run.wall_s = std::max(*events.tally.last_time - run.opened_at, 0.0);
  auto known = inherit_digests(root, run);
  remember_committed_files(root, known);
  seal_attempt(root, run, events.tally, std::move(known));
}

void seal_if_crashed(const fs::path& root) {
  if (!fs::exists(root / kRunFile) || Dossier(root).stored_run().status != Status::running) return;
  const auto lock = Lock::acquire(root / kLockFile);
  const Dossier dossier(root);
  auto run = dossier.stored_run();
  if (!lock || run.status != Status::running) return;
  mark_crashed(run);
  seal_crashed_attempt(dossier, run);
}

void archive_attempt(const Dossier& dossier, const RunRecord& run, SourceFate source) {
  const auto& root = dossier.root();
  const auto archive = root / history_prefix(run.attempt);
  const auto move = [&](const char* name) {
    if (fs::exists(root / name) && !fs::exists(archive / name))
      fs::rename(root / name, archive / name);
  };
  // One rename, with no draft before it, takes the dossier from sealed to half archived.
  fs::create_directories(archive);
  if (fs::exists(root / kManifestFile)) fs::rename(root / kManifestFile, archive / kManifestFile);
  sync_files(root, {history_prefix(run.attempt)});
  for (const auto* name : kMovedFiles) move(name);
  if (source == SourceFate::moves_to_history) move(kSourceFolder);
  AtomicFiles copies(root);
  for (const auto* name : kCopiedFiles) {
    if (fs::exists(root / name) && !fs::exists(archive / name)) {
      copies.add(history_prefix(run.attempt) + name, read_file(root / name));
    }
  }
  copies.commit();
}

KnownDigests inherit_digests(const fs::path& root, RunRecord& run) {
  KnownDigests known;
  if (run.attempt <= 1) return known;
  const auto prefix = history_prefix(run.attempt - 1);
  const auto history = std::string(kHistoryFolder) + '/';
  const auto manifest = try_read_archived_manifest(root, run.attempt - 1);
  if (!manifest) {
    const auto mismatch = prefix + kManifestFile + " (missing or damaged)";
    if (!contains(run.mismatches, mismatch)) run.mismatches.push_back(mismatch);
    // All that can be vouched for is history as it is.
    for (const auto& path : list_tree(root / history).files)
      known.insist(history + path, sha256_file(root / history / path));
    return known;
  }
  for (const auto* name : {kManifestFile, kSignatureFile}) {
    if (fs::exists(root / prefix / name))
      known.insist(prefix + name, sha256_file(root / prefix / name));
  }
  const bool source_moved = fs::exists(root / prefix / kSourceFolder);
  for (const auto& [path, digest] : *manifest) {
    const bool is_source = path.starts_with(std::string(kSourceFolder) + '/');
    if (path.starts_with(history) || (is_source && !source_moved)) {
      known.insist(path, digest);
    } else if (is_source || (!is_bulk(path) && fs::exists(root / prefix / path))) {
      known.insist(prefix + path, digest);
    } else if (const auto stamp = stamp_of(root / path);
               stamp && !stamp->may_have_changed_since(run.opened_at)) {
      known.remember(path, digest, *stamp);
    }
  }
  return known;
}

}  // namespace tpu_run
