#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace tpu_run {

/// Seconds from "180", "0.5", "90s", "2 min", "1h30m" and the like.
std::optional<double> parse_duration(std::string_view text);
/// A regular expression for their plain forms.
std::string duration_pattern();

}  // namespace tpu_run
