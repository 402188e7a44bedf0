#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "tpu_run/os/signals.hpp"

namespace tpu_run {

/// Runs each task in a silent process of its own, at most `width` at a time. Call it with no other
/// thread running. A stop request goes on to those that run, and is returned once they have ended.
std::optional<int> run_side_by_side(const std::vector<std::function<void()>>& tasks,
                                    std::size_t width);

}  // namespace tpu_run
