#include "tpu_run/launch/attempt.hpp"

#include <future>

#include "tpu_run/dossier/archived_manifest.hpp"
#include "tpu_run/dossier/checkpoint_store.hpp"
#include "tpu_run/dossier/differences.hpp"
#include "tpu_run/dossier/history.hpp"
#include "tpu_run/launch/compile_cache.hpp"
#include "tpu_run/launch/source/freeze.hpp"
#include "tpu_run/launch/supervisor.hpp"
#include "tpu_run/launch/worker_setup.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/os/machine.hpp"
#include "tpu_run/os/sha256.hpp"
#include "tpu_run/workers/embedded.hpp"

namespace tpu_run {
namespace {

// Enough for the last records and their manifest, when the job has filled the disk.
constexpr std::size_t kReserveBytes = 256U << 10U;
constexpr std::size_t kReserveBytesPerFile = 256;
constexpr std::size_t kMostMismatchesNamed = 100;

}  // namespace

RunRecord first_record(const Plan& plan) {
  RunRecord run{.schema_version = kSchemaVersion,
                .run_id = plan.run_id,
                .platform = plan.config.platform,
                .target_step = plan.config.steps,
                .resume_step = plan.resume_step(),
                .counts_steps = plan.config.built_in(),
                .identity = plan.identity,
                .inputs = plan.inputs};
  if (plan.restored() != nullptr) run.checkpoint_step = plan.resume_step();
  return run;
}

void close_previous(const Plan& plan, const Resumption& resumption, RunRecord& run) {
  const Dossier dossier(plan.root);
  auto previous = resumption.previous;
  if (dossier.stored_run().status == Status::running) seal_crashed_attempt(dossier, previous);
  const bool source_changed = previous.identity.worker_hash != plan.identity.worker_hash;
  archive_attempt(dossier, previous,
                  source_changed ? SourceFate::moves_to_history : SourceFate::stays);
  run.attempt = previous.attempt + 1;
  run.sealed_only = resumption.nothing_to_run;
  run.mismatches = previous.mismatches;
  if (!resumption.mismatches.empty()) {
    run.mismatches.push_back(
        fmt::format("attempt {}: {}", previous.attempt,
                    list_briefly(resumption.mismatches, kMostMismatchesNamed)));
    log_warning(
        fmt::format("the dossier no longer matches its manifest, and that is now on record: {}",
                    list_briefly(resumption.mismatches)));
  }
  run.allowed_changes = previous.allowed_changes;
  for (const auto& change : resumption.changes)
    run.allowed_changes.push_back(fmt::format("attempt {}: {}", run.attempt, change));
}

KnownDigests write_records(const Plan& plan, const RunRecord& run, const Json& environment) {
  KnownDigests known;
  AtomicFiles files(plan.root);
  const auto add = [&](const char* name, std::string_view text) {
    files.add(name, text);
    known.insist(name, sha256(text));
  };
  // run.json makes a folder a dossier, so it comes first; on a resume it makes the attempt count,
  // so last.
  if (!plan.resumption) files.add(kRunFile, pretty_json(run));
  add(kConfigFile, pretty_json(plan.secrets.mask_config(plan.config)));
  files.add(kEnvironmentFile, pretty_json(environment));
  if (plan.config.worker == "jax") add(kWorkerFile, embedded_files().at(kWorkerFile));
  if (!plan.recovery.is_null()) add(kRecoveryFile, pretty_json(plan.recovery));
  if (plan.assignment && plan.assignment->setup_log) add(kSetupFile, *plan.assignment->setup_log);
  if (plan.resumption) {
    files.barrier();
    files.add(kRunFile, pretty_json(run));
    // Until this attempt counts, an audit goes by the time of the last one's manifest.
    files.barrier();
    if (const auto changes = shorten_archived_manifest(plan.root, run.attempt - 1))
      files.add(history_prefix(run.attempt - 1) + kManifestFile, *changes);
  }
  files.commit();
  return known;
}

namespace {

/// Otherwise these would show only on the day that a resume is needed.
void warn_of_idle_settings(const Plan& plan, const RunRecord& run, const Tally& tally) {
  const auto& config = plan.config;
  if (run.status != Status::completed) return;
  if (!config.layout.empty() && !run.checkpoint_step) {
    log_warning(
        fmt::format("no {} checkpoint was found; the job must save into {{checkpoint_dir}}, with "
                    "the step in the name",
                    config.layout));
  }
  if (plan.reads_metrics() && !tally.highest_step)
    log_warning("\"metrics\" matched nothing in the job's output");
  if (config.steps && !tally.own_step && tally.reached_step && tally.reached_step != config.steps &&
      !contains(compact_json(config.values), "{steps}")) {
    log_warning("the job was never told its target: pass {steps} in its command");
  }
}

class Attempt {
 public:
  Attempt(const Plan& plan, const Lock& lock)
      : plan_(plan),
        scratch_("tpu-run"),
        program_(set_up_worker(plan, scratch_.path())),
        environment_(describe_environment(plan, program_.variables)),
        reserve_(
            reserve_space(plan.root, kReserveBytes + kReserveBytesPerFile * plan.source.size())),
        run_(first_record(plan)) {
    program_.lock_fd = lock.fd();
    if (plan.config.worker == "native") return;
    fs::create_directory(scratch_.path() / kModuleFolder);
    const auto provide = [&](const char* name) {
      write_file(scratch_.path() / kModuleFolder / name, embedded_files().at(name));
    };
    provide("tpu_run.py");
    if (plan.in_slice()) provide("sitecustomize.py");
  }

  void open() {
    const auto& resumption = plan_.resumption;
    if (resumption) {
      // The source is synced while the job runs, so a power cut may have left it empty.
      if (Dossier(plan_.root).stored_run().status == Status::running &&
          resumption->previous.identity.worker_hash == plan_.identity.worker_hash)
        freeze();
      close_previous(plan_, *resumption, run_);
      if (!fs::exists(plan_.root / kSourceFolder) || fs::exists(previous_file(kSourceFolder)))
        freeze();
      if (plan_.config.worker != "jax") fs::remove(plan_.root / kWorkerFile);
    }
    if (run_.sealed_only) environment_ = read_json_object_if_any(previous_file(kEnvironmentFile));
    opened_ = monotonic_s();
    run_.opened_at = unix_time_s();
    known_ = write_records(plan_, run_, environment_);
    if (resumption) {
      if (!plan_.follows_leader()) roll_back(*resumption);
      known_.merge(inherit_digests(plan_.root, run_));
    } else {
      freeze();
    }
    for (const auto& [path, digest] : plan_.source)
      known_.insist(fs::path(kSourceFolder) / path, digest);
    for (const auto* folder : {kCheckpointsFolder, kOutputsFolder})
      fs::create_directories(plan_.root / folder);
  }

  Outcome run(SignalInbox& signals) {
    if (run_.sealed_only) return seal_finished_run();
    std::future<void> syncing;
    Supervisor supervisor(plan_, program_, environment_, signals, opened_);
    auto result = supervisor.run([&] {
      syncing = std::async(frozen_.empty() ? std::launch::deferred : std::launch::async,
                           [&] { sync_files(plan_.root, frozen_); });
    });
    if (plan_.assignment && plan_.assignment->after_job)
      plan_.assignment->after_job(plan_, run_.opened_at);
    reserve_.close();
    syncing.get();
    record(result);
    known_.merge(result.digests);
    auto summary = seal_attempt(plan_.root, run_, result.tally, std::move(known_));
    supervisor.finish_showing();
    warn_of_idle_settings(plan_, run_, result.tally);
    if (result.environment.contains("python")) trim_compile_cache(plan_.config);
    return {plan_.root, run_, std::move(summary), result.signal};
  }

 private:
  [[nodiscard]] fs::path previous_file(const char* name) const {
    return plan_.root / history_prefix(run_.attempt - 1) / name;
  }

  void freeze() {
    if (plan_.config.built_in()) return;
    freeze_source(plan_.source, plan_.secrets, plan_.root);
    for (const auto& [path, digest] : plan_.source)
      frozen_.push_back(fs::path(kSourceFolder) / path);
  }

  void roll_back(const Resumption& resumption) const {
    // Or all that a host held for the slower ones would pile up in set-aside/. After damage, or
    // with no common step, they may be all that a repair has to go by.
    if (plan_.in_slice() && plan_.restored() != nullptr && !resumption.went_back)
      CheckpointStore(plan_.root, plan_.config.keep).prune_after(plan_.resume_step());
    for (const auto& rejected : resumption.point.rejected) {
      if (!fs::exists(plan_.root / rejected.record)) continue;
      log_warning(fmt::format("{}; it is set aside, and step {} is used", rejected.why,
                              plan_.resume_step()));
    }
    const bool testing_torn_files =
        plan_.interruption &&
        resumption.previous.cause == to_string(Interruption::kill_during_save);
    roll_back_to(plan_.root, run_.attempt - 1, resumption.point, plan_.config.layout,
                 testing_torn_files ? TornFiles::leave : TornFiles::set_aside);
  }

  Outcome seal_finished_run() {
    reserve_.close();
    run_.status = Status::completed;
    run_.reason = "the attempt before had already saved at the target, so nothing was run";
    run_.counts_steps = run_.target_checked = true;
    run_.wall_s = monotonic_s() - opened_;
    for (const auto* log : {kEventsFile, kStdoutFile, kStderrFile})
      write_file(plan_.root / log, "");
    auto summary = seal_attempt(plan_.root, run_, {}, std::move(known_));
    return {plan_.root, run_, std::move(summary)};
  }

  void record(const Supervisor::Result& result) {
    run_.wall_s = monotonic_s() - opened_;
    DeviceFacts devices{.held = !member(result.environment, "devices_held").empty()};
    if (const auto& platform = plan_.config.platform; platform != "cpu") {
      devices.chips = count_chips(list_chips(), platform);
      // Jobs share a GPU all the time.
      if (platform == "tpu" && result.ending.returncode != 0)
        devices.busy = why_devices_are_busy(platform);
    }
    auto verdict = judge(plan_, result.tally, result.ending, devices,
                         read_tail(plan_.root / kStderrFile, 2000));
    run_.status = verdict.status;
    run_.cause = std::move(verdict.cause);
    run_.reason = std::move(verdict.reason);
    run_.hint = std::move(verdict.hint);
    if (!result.ending.start_error) run_.returncode = result.ending.returncode;
    run_.checkpoint_step = result.checkpoint_step;
    run_.target_checked = result.ending.target_checked;
    run_.read_checkpoint = result.read_checkpoint;
    run_.bad_events = result.bad_events;
    if (!plan_.resumption) return;
    const auto before = try_read_json(previous_file(kEnvironmentFile));
    if (before.is_object())
      run_.environment_changes = describe_environment_differences(before, result.environment);
  }

  const Plan& plan_;
  TempFolder scratch_;
  KeptProgram program_;
  Json environment_;
  Fd reserve_;
  RunRecord run_;
  double opened_ = 0;
  KnownDigests known_;
  Strings frozen_;
};

}  // namespace

Outcome run_attempt(const Plan& plan, const Lock& lock, SignalInbox& signals,
                    const std::function<void()>& opened) {
  Attempt attempt(plan, lock);
  // Until its job starts, a new run can still be taken back whole.
  bool can_refuse = !plan.resumption;
  try {
    attempt.open();
    can_refuse = false;
    opened();
    return attempt.run(signals);
  } catch (const std::exception& exception) {
    if (can_refuse) throw;
    const auto error = as_error(exception);
    throw LateError(Error(
        error.what(),
        fmt::format("{}; all that was committed is safe: `tpu-run launch --resume --run-dir {}`",
                    error.hint(), shell_quote(plan.root.string()))));
  }
}

}  // namespace tpu_run
