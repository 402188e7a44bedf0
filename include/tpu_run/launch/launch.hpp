#pragma once

#include <functional>

#include "tpu_run/launch/attempt.hpp"

namespace tpu_run {

/// Takes the run's folder, and runs the plan with its retries. A refusal leaves nothing behind.
/// `opened` is called with the plan of each attempt, once that is on disk.
Outcome launch(Plan plan, const LaunchRequest& request,
               const std::function<void(const Plan&)>& opened);

/// Says that there will be a retry, and plans it; or says why there is none.
std::optional<Plan> plan_next(const Plan& last, const LaunchRequest& request,
                              const Outcome& outcome, std::int64_t retry);

}  // namespace tpu_run
