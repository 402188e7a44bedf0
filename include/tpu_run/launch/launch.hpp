#pragma once

#include <functional>

#include "tpu_run/launch/attempt.hpp"

namespace tpu_run {

/// Takes the run's folder, and runs the plan with its retries. A refusal leaves nothing behind.
/// `opened` is called with the plan of each attempt, once that is on disk.
Outcome launch(Plan plan, const LaunchRequest& request,
               const std::function<void(const Plan&)>& opened);

}  // namespace tpu_run
