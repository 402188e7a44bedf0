#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tpu_run {

using Strings = std::vector<std::string>;

std::string_view trim(std::string_view text);
std::string lower(std::string_view text);
Strings split(std::string_view text, char separator);
std::string join(const Strings& parts, std::string_view separator);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
bool contains(std::string_view text, std::string_view part);
bool contains(const Strings& list, std::string_view item);

/// "a, b and c"; a long list ends in "and N more".
std::string list_briefly(const Strings& items, std::size_t most = 5);
/// Control characters become spaces, so that foreign text cannot steer a terminal.
std::string one_line(std::string_view text);
/// One word for a POSIX shell, whatever the text holds.
std::string shell_quote(std::string_view text);
std::string shell_join(const Strings& words);
/// The candidate that takes the fewest edits to reach.
std::string nearest(std::string_view word, const Strings& candidates);

/// The whole text as a finite number.
std::optional<double> parse_number(std::string_view text);
std::optional<std::int64_t> parse_integer(std::string_view text);
std::string human_bytes(std::uintmax_t bytes);
std::string human_duration(double seconds);

}  // namespace tpu_run
