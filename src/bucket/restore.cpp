#include "tpu_run/bucket/restore.hpp"

#include <ranges>

#include "tpu_run/bucket/job_objects.hpp"
#include "tpu_run/dossier/archived_manifest.hpp"
#include "tpu_run/dossier/elsewhere.hpp"
#include "tpu_run/dossier/history.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run::bucket {
namespace {

/// A mirror that was cut off as a resume opened has moved the last attempt into history.
void undo_half_archive(const fs::path& root) {
  const Dossier dossier(root);
  const auto run = dossier.stored_run();
  const auto archive = root / history_prefix(run.attempt);
  if (!fs::exists(archive)) return;
  const auto move_back = [&](const std::string& name) {
    fs::remove_all(root / name);
    fs::rename(archive / name, root / name);
  };
  for (const auto& name : list_names(archive)) {
    if (name != kManifestFile) move_back(name);
  }
  if (fs::exists(archive / kManifestFile)) {
    expand_archived_manifest(root, run.attempt);
    move_back(kManifestFile);
  }
  fs::remove(archive);
}

Json run_in(const fs::path& folder) { return try_read_json(folder / kRunFile); }

/// The record of the last attempt that may have left something here alone. One that is on a rented
/// machine, or was lost with it, has not.
Json last_own_attempt(const fs::path& root) {
  auto run = run_in(root);
  const auto was_rented = [&] {
    return member(run, "status") == "preempted" || member(run, "cause") == kMachineDeleted ||
           (member(run, "status") == "running" && fs::exists(root / kAwayFile));
  };
  for (auto attempt = run.is_object() ? run.value("attempt", 1) : 0; was_rented();)
    run = --attempt > 0 ? run_in(root / history_prefix(attempt)) : Json();
  return run;
}

}  // namespace

double opened_at(const fs::path& root) {
  const auto run = run_in(root);
  // The record that stands in for a job that is yet to start has a cause from the beginning.
  const bool has_started = member(run, "status") == "running"
                               ? json_text(member(run, "cause")).empty()
                               : member(run, "status") == "preempted" ||
                                     fs::exists(root / kEventsFile) ||
                                     fs::exists(root / kHistoryFolder);
  return has_started ? number_from_json(member(run, "opened_at")).value_or(0) : 0;
}

void require_ancestor(Store& store, const std::string& shelf, const Index& index,
                      const fs::path& root) {
  const auto ours = last_own_attempt(root);
  if (opened_at(root) == 0 || !ours.is_object()) return;
  const auto attempt = ours.value("attempt", 1);
  const TempFolder theirs("tpu-run-history");
  if (const auto file = index.files.find(history_prefix(attempt) + kRunFile);
      file != index.files.end())
    download(store, shelf, {{kRunFile, file->second}}, theirs.path());
  if (member(run_in(theirs.path()), "opened_at") == member(ours, "opened_at")) return;
  throw Denied(fmt::format("the run in the bucket has gone on without attempt {} of {}", attempt,
                           root.string()),
               "keep both: `tpu-run cloud fetch ADDRESS --run-dir FOLDER` brings that one into "
               "another folder, and cloud/ledger.json has the address");
}

void adopt(Store& store, const std::string& shelf, const Index& index, const fs::path& root,
           const Strings& own_names, const fs::path& aside) {
  const auto is_ours = [&](const std::string& path) {
    const auto top = lower(path.substr(0, path.find('/')));
    return top == kLockFile || top == kAwayFile || top == kElsewhereFile ||
           contains(own_names, top);
  };
  const bool goes_on = !index.is_final && opened_at(root) == index.opened_at;
  StoredFiles files;
  for (const auto& [path, file] : index.files) {
    const bool is_log = contains(log_names(), path);
    if (!is_ours(path) && path != kRunFile &&
        !(goes_on && is_log && holds(root / path, file, true)))
      files.emplace(path, file);
  }
  fs::create_directories(root);
  download(store, shelf, files, root, opened_at(root) == index.opened_at ? log_names() : Strings{});
  bool has_moved = false;
  for (const auto& path : list_tree(root).files) {
    const auto stored = index.weights.find(path);
    // What the mirror has of this very attempt is newer than the index, and not left over.
    const bool stays =
        index.files.contains(path) || is_ours(path) || goes_on ||
        (stored != index.weights.end() && is_weights(path) && holds(root / path, stored->second));
    if (stays) continue;
    if (is_weights(path)) {
      fs::create_directories((aside / path).parent_path());
      fs::rename(root / path, aside / path);
      has_moved = true;
    } else {
      fs::remove(root / path);
    }
  }
  if (has_moved)
    log_warning(fmt::format("weights that the run does not keep have moved to {}", aside.string()));
  // Last, since it says how far the dossier has come.
  if (index.files.contains(kRunFile))
    download(store, shelf, {{kRunFile, index.files.at(kRunFile)}}, root);
}

void list_weights(const Elsewhere& stored, const fs::path& root) {
  if (stored.files.empty() && stored.saves.records.empty()) {
    fs::remove(root / kElsewhereFile);
  } else {
    write_atomically(root, kElsewhereFile, stored.serialize());
  }
}

bool is_whole(const fs::path& root) {
  undo_half_archive(root);
  remove_drafts(root);
  const Dossier dossier(root);
  const auto run = dossier.stored_run();
  if (run.status == Status::running) return false;
  auto mismatches = audit_dossier(dossier, run, AuditDepth::records_only).mismatches;
  // The controller seals its own records in again when it is done.
  std::erase_if(mismatches, [](const std::string& path) { return path.starts_with("cloud/"); });
  return mismatches.empty();
}

void rebuild_saves(Store& store, const Index& index, const fs::path& root) {
  auto saves = whole_saves(root, {index.opened_at, index.saves});
  review_bucket_saves(store, root, saves);
  replace_checkpoint_records(root, std::move(saves));
}

void seal_lost(Store& store, const Index& index, const fs::path& root, const Verdict& verdict) {
  const Dossier dossier(root);
  auto run = dossier.stored_run();
  rebuild_saves(store, index, root);
  if (!index.is_final || index.opened_at != run.opened_at) {
    run.status = verdict.status;
    run.cause = verdict.cause;
    run.reason = verdict.reason;
    run.hint.clear();
  }
  seal_crashed_attempt(dossier, run);
}

void fetch_for_resume(Store& store, const fs::path& root, std::optional<std::int64_t> step) {
  auto stored = Elsewhere::of(root);
  if (stored.files.empty()) return;
  const Dossier dossier(root);
  const auto sealed = parse_manifest(read_last_manifest(dossier, dossier.stored_run()));
  std::erase_if(stored.files, [&](const auto& file) { return !sealed.contains(file.first); });
  const auto forget = [&](const StoredFiles& files) {
    for (const auto& [path, file] : files) stored.files.erase(path);
  };
  const auto saves = read_checkpoints(root);
  // A script may keep more than its checkpoints in that folder, and read it back.
  auto others = stored.files;
  std::erase_if(others, [](const auto& file) { return !is_below(file.first, kCheckpointsFolder); });
  bool has_one = false;
  for (const auto& [saved_step, checkpoint] : std::views::reverse(saves)) {
    const auto files = stored.files_of(checkpoint);
    for (const auto& [path, file] : files) others.erase(path);
    if (has_one) continue;
    try {
      if (!step || saved_step <= step) download(store, stored.shelf, files, root);
      has_one = !step || saved_step <= step;
    } catch (const Damaged&) {
      // The plan finds it incomplete, says so, and takes the one before.
      forget(files);
    }
  }
  download(store, stored.shelf, others, root);
  std::erase_if(stored.files,
                [&](const auto& file) { return stamp_of(root / file.first).has_value(); });
  write_atomically(root, kElsewhereFile, stored.serialize());
}

}  // namespace tpu_run::bucket
