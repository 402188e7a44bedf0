#include "tpu_run/launch/metrics/fields.hpp"

#include <algorithm>
#include <charconv>

namespace tpu_run::metrics {
namespace {

constexpr std::size_t kMaxValues = 128;
constexpr std::size_t kMaxNameBytes = 100;

std::string_view trim(std::string_view text, std::string_view unwanted) {
  text.remove_prefix(std::min(text.find_first_not_of(unwanted), text.size()));
  return text.substr(0, text.find_last_not_of(unwanted) + 1);
}

}  // namespace

bool is_name(std::string_view text) {
  return !text.empty() && text.size() <= kMaxNameBytes && text != "step" &&
         std::ranges::all_of(text, [](char byte) { return byte > ' ' && byte <= '~'; });
}

std::string_view take_until(std::string_view& text, std::string_view separator) {
  const std::string_view taken = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(taken.size() + separator.size(), text.size()));
  return taken;
}

std::optional<std::int64_t> take_count(std::string_view& text) {
  std::int64_t count = 0;
  std::size_t digits = 0;
  for (; digits < text.size() && text[digits] >= '0' && text[digits] <= '9'; ++digits) {
    count = count * 10 + (text[digits] - '0');
    if (count > kMaxCount) return std::nullopt;
  }
  if (digits == 0) return std::nullopt;
  text.remove_prefix(digits);
  return count;
}

std::optional<std::int64_t> parse_count(std::string_view text) {
  text = trim(text, " ");
  const auto count = take_count(text);
  return text.empty() ? count : std::nullopt;
}

std::optional<double> parse_number(std::string_view text) {
  text = trim(text, " ");
  take(text, "+");
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

Values parse_values(std::string_view text, ListSyntax syntax) {
  Values values;
  while (!text.empty()) {
    std::string_view item = take_until(text, syntax.between_items);
    const std::string_view name = trim(take_until(item, syntax.after_name), " '");
    // Names are often sorted, so keep room for a loss that comes after many others.
    const std::size_t room = name.ends_with(kLoss) ? kMaxValues : kMaxValues / 2;
    if (!is_name(name) || values.size() >= room) continue;
    const auto number = parse_number(trim(item, " '"));
    if (number && !find_value(values, name)) values.emplace_back(name, *number);
  }
  return values;
}

std::optional<double> find_value(const Values& values, std::string_view name) {
  for (const auto& [candidate, number] : values) {
    if (candidate == name) return number;
  }
  return std::nullopt;
}

void rename_value(Values& values, std::string_view from, std::string_view to) {
  if (find_value(values, to)) return;
  for (auto& value : values) {
    if (value.first == from) value.first = to;
  }
}

}  // namespace tpu_run::metrics
