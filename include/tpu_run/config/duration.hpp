#pragma once

#include <optional>
#include <string_view>

namespace tpu_run {

/// Seconds from "180", "0.5", "90s", "2 min", "1h30m" and the like.
std::optional<double> parse_duration(std::string_view text);

}  // namespace tpu_run
