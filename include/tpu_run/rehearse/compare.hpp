#pragma once

#include "tpu_run/os/file.hpp"
#include "tpu_run/rehearse/snapshot.hpp"

namespace tpu_run {

/// What `compare --json` prints. Only the last checkpoints' step and state decide `equal`.
Json compare_runs(const fs::path& a, const fs::path& b, const Tolerance& tolerance);

}  // namespace tpu_run
