#pragma once

#include "tpu_run/launch/plan.hpp"
#include "tpu_run/os/keeper.hpp"

namespace tpu_run {

/// Throws Error if the program is missing, or a placeholder has no value.
void require_runnable(const Config& config);

// In the attempt's scratch folder.
constexpr const char* kModuleFolder = "python";
constexpr const char* kEventsPipe = "events";
constexpr const char* kStopFile = "stop";

/// The worker's program, arguments and variables. `scratch` is the attempt's private folder.
KeptProgram set_up_worker(const Plan& plan, const fs::path& scratch);

}  // namespace tpu_run
