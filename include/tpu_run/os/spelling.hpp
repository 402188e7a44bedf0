#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tpu_run/os/text.hpp"

namespace tpu_run {

/// Two neighbouring letters in the wrong order are one edit.
std::size_t edit_distance(std::string_view a, std::string_view b);
/// The candidate that `word` is a slip or a shortening of; nothing if all are far from it.
std::optional<std::string> misspelling_of(std::string_view word, const Strings& candidates);

}  // namespace tpu_run
