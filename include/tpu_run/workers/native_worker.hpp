#pragma once

namespace tpu_run {

/// The hidden command under which the binary runs as its own worker.
constexpr const char* kNativeWorkerCommand = "native-worker";
/// Stands for the native worker's source in worker_hash. Change it when the arithmetic changes.
constexpr const char* kNativeWorkerRevision = "native line fit, revision 1";

/// Speaks the same protocol as any other worker. Returns the exit code.
int run_native_worker();

}  // namespace tpu_run
