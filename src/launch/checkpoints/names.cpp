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

bool contains_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](auto part) { return contains(text, part); });
}

/// What stands before a number, less the mark that sets it apart.
std::pair<std::string, bool> word_before(const NumberedName& name, std::size_t index) {
  auto word = lower(name.before(index));
  const bool set_apart = word.empty() || ends_with_any(word, {"-", "_", "=", "."});
  if (set_apart && !word.empty()) word.pop_back();
  return {word, set_apart};
}

/// The 50 of "resnet50" cannot.
bool can_be_a_step(const NumberedName& name, std::size_t index) {
  const auto [word, set_apart] = word_before(name, index);
  return set_apart || ends_with_any(word, {"step", "steps", "iter", "ckpt", "checkpoint", "epoch",
                                           "model", "state"});
}

std::optional<std::int64_t> step_in_numbered_name(std::string_view text) {
  const NumberedName name(text);
  const auto index = index_of_step(name, std::nullopt);
  return index && looks_like_a_save(text) ? std::optional(name.numbers[*index]) : std::nullopt;
}

std::optional<std::int64_t> step_in_orbax_name(std::string_view name) {
  const auto mark = name.rfind('_');
  const bool named_so = mark == std::string_view::npos ||
                        ends_with_any(lower(name.substr(0, mark)), {"checkpoint", "ckpt", "step"});
  return named_so ? parse_integer(name.substr(mark + 1)) : std::nullopt;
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

std::optional<std::size_t> index_of_step(const NumberedName& name,
                                         std::optional<std::int64_t> step) {
  std::optional<std::size_t> first;
  for (std::size_t i = 0; i < name.numbers.size(); ++i) {
    if (!can_be_a_step(name, i) || (step && name.numbers[i] != *step)) continue;
    if (ends_with_any(word_before(name, i).first, {"step", "steps", "iter"})) return i;
    if (!first) first = i;
  }
  return first;
}

bool holds_step(const fs::path& path, std::int64_t step) {
  return std::any_of(path.begin(), path.end(), [&](const fs::path& part) {
    return index_of_step(NumberedName(part.string()), step).has_value();
  });
}

bool looks_like_a_save(std::string_view name) {
  const auto plain = lower(name);
  if (ends_with_any(plain, {".log", ".csv", ".jsonl", ".png", ".jpg", ".lock"}) ||
      contains(plain, "tfevents"))
    return false;
  return parse_integer(plain.substr(0, plain.find('.'))) ||
         ends_with_any(plain, {".pt", ".pth", ".ckpt", ".npz", ".safetensors", ".pkl", ".msgpack",
                               ".h5", ".keras", ".bin", ".tar", ".eqx"}) ||
         contains_any(plain, {"ckpt", "checkpoint", "step", "iter", "epoch", "model", "state",
                              "weights", "params", "opt", "snapshot", "save"});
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
  if (layout == "orbax") step = step_in_orbax_name(name);
  constexpr std::string_view kTrainerPrefix = "checkpoint-";
  if (layout == "huggingface" && name.starts_with(kTrainerPrefix))
    step = parse_integer(name.substr(kTrainerPrefix.size()));
  return step >= 0 ? step : std::nullopt;
}

}  // namespace tpu_run
