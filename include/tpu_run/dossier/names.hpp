#pragma once

namespace tpu_run {

/// The format of everything in a dossier. See docs/dossier.md.
constexpr int kSchemaVersion = 1;

constexpr const char* kRunsFolder = "runs";

constexpr const char* kConfigFile = "config.json";
constexpr const char* kEnvironmentFile = "environment.json";
constexpr const char* kWorkerFile = "worker.py";
constexpr const char* kEventsFile = "events.jsonl";
constexpr const char* kBadEventsFile = "bad-events.log";
constexpr const char* kTornEventFile = "torn-event.log";
constexpr const char* kStdoutFile = "stdout.log";
constexpr const char* kStderrFile = "stderr.log";
constexpr const char* kCheckpointFile = "checkpoint.json";
constexpr const char* kRunFile = "run.json";
constexpr const char* kSummaryFile = "summary.json";
constexpr const char* kRecoveryFile = "recovery.json";
constexpr const char* kManifestFile = "SHA256SUMS";
constexpr const char* kSignatureFile = "SHA256SUMS.sig";
constexpr const char* kLockFile = ".lock";
constexpr const char* kSetupFile = "setup.log";
/// There only while the run is on other hosts, or not all of its evidence is back.
constexpr const char* kAwayFile = ".away";

constexpr const char* kSourceFolder = "source";
constexpr const char* kCheckpointsFolder = "checkpoints";
constexpr const char* kCommitsFolder = "commits";
constexpr const char* kOutputsFolder = "outputs";
constexpr const char* kHistoryFolder = "history";
constexpr const char* kHostsFolder = "hosts";
constexpr const char* kSetAsideFolder = "set-aside";

}  // namespace tpu_run
