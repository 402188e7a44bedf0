#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tpu_run/launch/metrics/reader.hpp"

namespace tpu_run::metrics {

using Values = decltype(Reading::values);

inline constexpr std::string_view kLoss = "loss";
/// Far above any real step, and low enough that sums of counts cannot overflow.
inline constexpr std::int64_t kMaxCount = 1'000'000'000'000'000;

/// Removes the leading spaces of `text`. Inline, like `take`, because every line meets them.
inline void skip_spaces(std::string_view& text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
}

/// Removes `prefix` from `text` if it is there.
inline bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

/// Removes and returns the text up to `separator`, which goes too, or all of it.
std::string_view take_until(std::string_view& text, std::string_view separator);

/// Removes and returns the leading digits, unless they exceed `kMaxCount`.
std::optional<std::int64_t> take_count(std::string_view& text);

/// These two accept only the whole text, spaces aside. NaN and the infinities are numbers.
std::optional<std::int64_t> parse_count(std::string_view text);
std::optional<double> parse_number(std::string_view text);

/// A name is short, printable ASCII without spaces, and not `step`, which a reading already has.
bool is_name(std::string_view text);

/// How a framework lists names and values.
struct ListSyntax {
  std::string_view between_items;
  std::string_view after_name;
};

/// The items that have a name and a number, either of them in quotes or not.
Values parse_values(std::string_view text, ListSyntax syntax);

std::optional<double> find_value(const Values& values, std::string_view name);
void rename_value(Values& values, std::string_view from, std::string_view to);

}  // namespace tpu_run::metrics
