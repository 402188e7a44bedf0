#pragma once

#include "tpu_run/rehearse/check_result.hpp"
#include "tpu_run/rehearse/lanes.hpp"

namespace tpu_run {

/// The launcher's own promises, tried with a built-in job: overwriting is refused, a timeout is a
/// failure, and nothing falls back to the CPU. `finished_run` must be a dossier.
void try_guard_rails(const Config& config, const fs::path& folder, const fs::path& finished_run,
                     CheckResult& result);

}  // namespace tpu_run
