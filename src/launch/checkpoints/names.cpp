#include "tpu_run/launch/checkpoints/names.hpp"

#include <algorithm>

#include "tpu_run/os/text.hpp"

namespace tpu_run {
namespace {

constexpr std::string_view kDigits = "0123456789";
// No file name can hold it.
constexpr char kNumber = '/';

bool ends_with_any(std::string_view text, std::initializer_list<std::string_view> endings) {
  return std::any_of(endings.begin(), endings.end(),
                     [&](auto ending) { return text.ends_with(ending); });
}

std::optional<std::int64_t> step_in_numbered_name(std::string_view text) {
  const auto plain = lower(text);
  if (ends_with_any(plain, {".log", ".csv", ".jsonl", ".png", ".lock"}) ||
      contains(plain, "tfevents"))
    return std::nullopt;
  const NumberedName name(plain);
  std::optional<std::int64_t> first;
  for (std::size_t i = 0; i < name.numbers.size(); ++i) {
    auto word = name.before(i);
    const bool set_apart = word.empty() || ends_with_any(word, {"-", "_", "=", "."});
    if (set_apart && !word.empty()) word.remove_suffix(1);
    if (ends_with_any(word, {"step", "steps", "iter"})) return name.numbers[i];
    // The 50 of "resnet50" is no step.
    if (!first &&
        (set_apart || ends_with_any(word, {"ckpt", "checkpoint", "epoch", "model", "state"})))
      first = name.numbers[i];
  }
  return first;
}

}  // namespace

NumberedName::NumberedName(std::string_view name) {
  while (!name.empty()) {
    const auto digits = name.substr(0, name.find_first_not_of(kDigits));
    if (!digits.empty()) numbers.push_back(parse_integer(digits).value_or(-1));
    shape += digits.empty() ? name.front() : kNumber;
    name.remove_prefix(std::max<std::size_t>(digits.size(), 1));
  }
}

std::string_view NumberedName::before(std::size_t index) const {
  auto at = shape.find(kNumber);
  for (; index > 0; --index) at = shape.find(kNumber, at + 1);
  return std::string_view(shape).substr(0, at);
}

bool is_temporary_name(std::string_view name) {
  return contains(name, ".orbax-checkpoint-tmp") || contains(name, ".tmp") ||
         name.starts_with("tmp-") || name.starts_with("tmp_") ||
         ends_with_any(name, {"_tmp", "-tmp", ".temp", ".part", ".partial", "~"});
}

std::optional<std::int64_t> step_in_name(std::string_view layout, std::string_view name) {
  if (is_temporary_name(name) || name.starts_with('.')) return std::nullopt;
  std::optional<std::int64_t> step;
  if (layout == "numbered") step = step_in_numbered_name(name);
  if (layout == "orbax") step = parse_integer(name.substr(name.rfind('_') + 1));
  constexpr std::string_view kTrainerPrefix = "checkpoint-";
  if (layout == "huggingface" && name.starts_with(kTrainerPrefix))
    step = parse_integer(name.substr(kTrainerPrefix.size()));
  return step >= 0 ? step : std::nullopt;
}

}  // namespace tpu_run
