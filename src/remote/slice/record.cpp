#include "tpu_run/remote/slice/record.hpp"

#include <algorithm>

#include "tpu_run/dossier/event_log.hpp"
#include "tpu_run/dossier/history.hpp"
#include "tpu_run/dossier/stored_saves.hpp"
#include "tpu_run/launch/attempt.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/sha256.hpp"
#include "tpu_run/remote/slice/logs.hpp"
#include "tpu_run/remote/slice/rules.hpp"

namespace tpu_run {
namespace {

using HostRuns = std::vector<std::optional<RunRecord>>;

/// The newest whole checkpoint of a host, at or before a step.
std::optional<Checkpoint> saved_by(const fs::path& folder, std::optional<std::int64_t> step) {
  for (const auto& record : list_checkpoint_records(folder)) {
    try {
      auto checkpoint = read_checkpoint(folder / record);
      if ((!step || checkpoint.step <= step) && all_files_exist(folder, checkpoint))
        return checkpoint;
    } catch (const Error&) {
      continue;  // Pruned just now, or damaged; the one before may do.
    }
  }
  return std::nullopt;
}

std::vector<Checkpoint> common_parts(const fs::path& root, const Slice& slice,
                                     std::optional<std::int64_t> step = std::nullopt) {
  for (std::size_t index = 0; index < slice.saving_hosts(); ++index) {
    // What a host that never opened this attempt has past its start belongs to another history.
    if (missed_attempt(root, slice, index))
      step = std::min(step.value_or(INT64_MAX), Dossier(root).stored_run().resume_step);
  }
  return newest_common(slice, step, [&](std::size_t index, std::optional<std::int64_t> latest) {
    return saved_by(host_folder(root, index), latest);
  });
}

/// In a shared folder: the last step saved by all the other hosts that report their saves.
std::optional<std::int64_t> saved_by_followers(const fs::path& root, const Slice& slice) {
  std::optional<std::int64_t> lowest;
  for (std::size_t index = slice.saving_hosts(); index < slice.hosts.size(); ++index) {
    std::optional<std::int64_t> last;
    read_event_log(host_folder(root, index) / kEventsFile, [&](const Event& event) {
      if (event.kind == Event::Kind::checkpoint) last = event.step;
    });
    if (last && (!lowest || last < lowest)) lowest = last;
  }
  return lowest;
}

/// The slice's own copy of inline parts is whole, however far a host has run ahead since.
std::vector<Checkpoint> committed_inline_parts(const fs::path& root, const Slice& slice) {
  std::vector<Checkpoint> parts;
  if (slice.shared_folder || !fs::exists(root / kCheckpointFile)) return parts;
  const auto whole = read_checkpoint(root / kCheckpointFile);
  while (parts.size() < slice.hosts.size()) {
    parts.push_back(read_part(root, whole, parts.size()));
    if (!parts.back().is_inline()) return {};
  }
  return parts;
}

std::vector<Checkpoint> final_parts(const fs::path& root, const Slice& slice, const HostRuns& runs,
                                    std::optional<std::int64_t> latest) {
  auto found = common_parts(root, slice, latest);
  // A host that ran ahead may have pruned the last common step, which a bucket keeps.
  bool has_more = false;
  for (std::size_t index = 0; index < slice.saving_hosts(); ++index) {
    if (runs[index] &&
        reinstate_stored_saves(host_folder(root, index), found.empty() ? 0 : found[0].step))
      has_more = true;
  }
  if (has_more) found = common_parts(root, slice, latest);
  auto kept = committed_inline_parts(root, slice);
  return kept.empty() || (!found.empty() && found[0].step >= kept[0].step) ? found : kept;
}

/// With no parts, the slice is left with no checkpoint.
void commit_parts(const fs::path& root, const std::vector<Checkpoint>& parts,
                  const Identity& identity) {
  Checkpoint whole{.identity = identity};
  if (parts.empty()) {
    fs::remove(root / kCheckpointFile);
  } else {
    whole.step = parts.front().step;
    whole.path = fmt::format("step-{}", whole.step);
    AtomicFiles files(root);
    for (std::size_t index = 0; index < parts.size(); ++index) {
      const auto path = fs::path(whole.path) / part_name(index);
      const auto text = parts[index].serialize();
      files.add(kCheckpointsFolder / path, text);
      whole.files[path] = sha256(text);
    }
    files.barrier();
    files.add(kCheckpointFile, whole.serialize());
    files.commit();
  }
  for (const auto& name : list_names(root / kCheckpointsFolder)) {
    if (name != whole.path) fs::remove_all(root / kCheckpointsFolder / name);
  }
}

HostRuns read_host_runs(const fs::path& root, const Slice& slice) {
  HostRuns runs(slice.hosts.size());
  for (std::size_t index = 0; index < runs.size(); ++index) {
    const auto folder = host_folder(root, index);
    // A launcher of this machine that was killed with ours takes a moment to go.
    wait_until([&] { return !probe_lock(folder / kLockFile).held; }, 10);
    seal_if_crashed(folder);
    if (!missed_attempt(root, slice, index)) runs[index] = Dossier(folder).stored_run();
  }
  return runs;
}

void judge_slice(RunRecord& run, const Slice& slice, const HostRuns& runs,
                 const SliceEnding& ending) {
  const auto index = deciding_host(runs, ending.first_in_trouble, ending.were_stopped);
  const auto& name = slice.hosts[index].name;
  run.wall_s = 0;
  for (const auto& host : runs) {
    if (!host) continue;
    run.wall_s = std::max(run.wall_s, host->wall_s);
    run.bad_events += host->bad_events;
  }
  if (const auto& first = runs.front()) {
    run.identity = first->identity;
    run.inputs = first->inputs;
    run.sealed_only = first->sealed_only;
    run.counts_steps = first->counts_steps;
    run.target_checked = first->target_checked;
    run.read_checkpoint = first->read_checkpoint;
    run.environment_changes = first->environment_changes;
    run.allowed_changes = first->allowed_changes;
  }
  const auto& decisive = runs[index];
  if (!decisive) {
    run.status = ending.was_lost       ? Status::preempted
                 : ending.were_stopped ? Status::stopped
                                       : Status::failed;
    run.cause = kHostNotStarted;
    run.reason = ending.refusal ? ending.refusal->what() : name + " did not start";
    run.hint = ending.refusal ? ending.refusal->hint() : "";
    return;
  }
  run.status = decisive->status;
  run.cause = decisive->cause;
  run.hint = decisive->hint;
  run.returncode = decisive->returncode;
  const bool is_its_own = run.status != Status::completed && run.cause != "signal";
  run.reason = is_its_own ? fmt::format("{}: {}", name, decisive->reason) : decisive->reason;
  if (run.cause == "signal" && ending.signal) run.reason = stopped_by(*ending.signal).reason;
}

/// The first host speaks for the code and the machine.
void adopt_first_host(const fs::path& root, const Slice& slice) {
  const auto first = host_folder(root, 0);
  auto environment = read_json_object_if_any(first / kEnvironmentFile);
  environment.erase("host_index");
  environment["slice"] = slice;
  write_atomically(root, kEnvironmentFile, pretty_json(environment));
  // A host that crashed has had a torn last event cut off.
  if (stamp_of(first / kEventsFile))
    fs::resize_file(root / kEventsFile, fs::file_size(first / kEventsFile));
  if (fs::exists(root / kSourceFolder) || !fs::exists(first / kSourceFolder)) return;
  const auto draft = root / ".source.draft";
  fs::remove_all(draft);
  fs::copy(first / kSourceFolder, draft, fs::copy_options::recursive);
  fs::rename(draft, root / kSourceFolder);
}

/// Each host's manifest spares us reading its files again.
void add_host_digests(KnownDigests& known, const fs::path& root, std::size_t index) {
  const auto folder = host_folder("", index);
  for (const auto& [path, digest] :
       parse_manifest(read_file_if_readable(root / folder / kManifestFile))) {
    known.insist(folder / path, digest);
  }
}

}  // namespace

void open_slice(const Plan& plan, const Slice& slice) {
  auto run = first_record(plan);
  if (plan.resumption) close_previous(plan, *plan.resumption, run);
  run.opened_at = unix_time_s();
  write_records(plan, run, {{"schema_version", kSchemaVersion}, {"slice", slice}});
  fs::create_directories(plan.root / kHostsFolder);
  if (plan.resumption && plan.resumption->went_back)
    commit_parts(plan.root, plan.resumption->parts, plan.restored()->identity);
}

std::optional<std::int64_t> commit_common_step(const fs::path& root, const Slice& slice) {
  const auto known = newest_checkpoint_step(root);
  const auto parts = common_parts(root, slice);
  if (parts.empty() || parts.front().step <= known) return known;
  commit_parts(root, parts, Dossier(root).stored_run().identity);
  return parts.front().step;
}

void seal_slice(const fs::path& root, const SliceEnding& ending) {
  const auto slice = read_slice(root);
  auto run = Dossier(root).stored_run();
  if (!slice || run.status != Status::running) return;
  const auto runs = read_host_runs(root, *slice);
  const auto followers_step = saved_by_followers(root, *slice);
  const auto parts = final_parts(root, *slice, runs, followers_step);
  auto known = inherit_digests(root, run);
  SliceLogs logs(root, runs.size());
  for (std::size_t index = 0; index < runs.size(); ++index) {
    if (!runs[index]) continue;
    logs.take_news(index);
    add_host_digests(known, root, index);
  }
  logs.finish();
  if (runs.front()) adopt_first_host(root, *slice);
  judge_slice(run, *slice, runs, ending);
  commit_parts(root, parts, run.identity);
  run.checkpoint_step = parts.empty() ? std::nullopt : std::optional(parts.front().step);
  if (parts.empty() && followers_step) {
    run.hint += std::string(run.hint.empty() ? "" : "; ") +
                "only another host reported a save: in a shared folder, the one whose "
                "TPU_RUN_HOST_INDEX is 0 must report it too";
  } else if (parts.empty() && run.status != Status::completed && run.status != Status::preempted &&
             std::ranges::all_of(runs, &std::optional<RunRecord>::has_value) &&
             saved_by(host_folder(root, 0), std::nullopt)) {
    run.hint += std::string(run.hint.empty() ? "" : "; ") +
                "the hosts have no saved step in common: they must save at the same steps, or "
                "share checkpoints.dir if the first saves for all";
  }
  seal_attempt(root, run, read_event_log(root / kEventsFile).tally, std::move(known));
}

}  // namespace tpu_run
