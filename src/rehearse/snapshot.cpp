#include "tpu_run/rehearse/snapshot.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <set>

namespace tpu_run {
namespace {

/// False if `value` holds anything but numbers.
bool collect_numbers(const Json& value, std::vector<double>& numbers, Leaf& leaf) {
  if (value.is_array()) {
    leaf.digest += '[';
    const bool all = std::all_of(value.begin(), value.end(), [&](const Json& item) {
      return collect_numbers(item, numbers, leaf);
    });
    leaf.digest += ']';
    return all;
  }
  const auto number = number_from_json(value);
  if (!number) return false;
  numbers.push_back(*number);
  leaf.integers.push_back(value.is_number_integer());
  leaf.floating = leaf.floating || !value.is_number_integer();
  // So that 1 and 1.0 are the same, and a 64-bit key keeps every digit.
  leaf.digest +=
      (value.is_number_integer() ? value.dump() : fmt::format("{}", *number + 0.0)) + ',';
  return true;
}

void add_leaves(Snapshot& snapshot, const std::string& name, const Json& value) {
  Leaf leaf;
  auto numbers = std::make_shared<std::vector<double>>();
  if (collect_numbers(value, *numbers, leaf)) {
    leaf.values = *numbers;
    leaf.whole = true;
    leaf.storage = std::move(numbers);
    snapshot[name] = std::move(leaf);
  } else if (value.is_structured()) {
    for (const auto& [key, item] : value.items())
      add_leaves(snapshot, name.empty() ? key : fmt::format("{}.{}", name, key), item);
  } else {
    snapshot[name] = {.digest = compact_json(value), .text = json_text(value)};
  }
}

/// Clocks, paths and ids differ between any two runs, and say nothing about training.
bool is_incidental(const std::string& name, const Leaf& a, const Leaf& b) {
  static const RE2 kClockName(
      R"((?i)(^|[.:/])(timestamp\w*|(save|start|end|train|total|wall|step)_?time|wall_(s|clock)|time|date|datetime|)"
      R"((saved|created|updated|written)_at|elapsed(_\w+)?|runtime|duration(_s)?|pid|hostname|run_id|resume\w*)$)");
  // A digest does not show that its leaf is a single value, and `params.time` may be an embedding.
  static const RE2 kModel(R"((?i)param|weight|model|embed|opt)");
  if (a.values.empty() && a.text.empty() && RE2::PartialMatch(name, kModel)) return false;
  static const RE2 kDate(R"(\d{4}-\d\d-\d\d[T _]\d\d|\d\d:\d\d:\d\d)");
  if (a.values.size() > 1) return false;
  // A script that saves its arguments saves the folders that we gave it.
  static const RE2 kOurFolder("^/.*/(checkpoints|outputs|commits)(/|$)");
  if (RE2::PartialMatch(a.text, kOurFolder) || RE2::PartialMatch(b.text, kOurFolder)) return true;
  if (RE2::PartialMatch(name, kClockName) ||
      (RE2::PartialMatch(a.text, kDate) && RE2::PartialMatch(b.text, kDate)))
    return true;
  if (a.values.size() != 1 || b.values.size() != 1) return false;
  // Seconds since 1970, under any name. An integer of that size is as likely to be a random key.
  const auto is_recent = [](double seconds) { return seconds > 1.6e9 && seconds < 2.5e9; };
  return a.floating && is_recent(a.values[0]) && is_recent(b.values[0]) &&
         std::abs(a.values[0] - b.values[0]) < 86400 * 365;
}

bool is_close(const Leaf& a, const Leaf& b, const Tolerance& tolerance, double& largest_error) {
  if ((!a.floating && !b.floating) || a.values.size() != b.values.size()) return false;
  bool close = a.whole && b.whole && !tolerance.exact();
  for (std::size_t i = 0; i < a.values.size(); ++i) {
    const bool integers =
        i < a.integers.size() && i < b.integers.size() && a.integers[i] && b.integers[i];
    close = close && (integers ? Tolerance{} : tolerance).accepts(a.values[i], b.values[i]);
    largest_error = std::fmax(largest_error, std::abs(a.values[i] - b.values[i]));
  }
  return close;
}

}  // namespace

bool Tolerance::accepts(double a, double b) const {
  if (a == b || (std::isnan(a) && std::isnan(b))) return true;
  return std::isfinite(a) && std::isfinite(b) && std::abs(a - b) <= atol + rtol * std::abs(b);
}

Snapshot snapshot_of_state(const Json& state) {
  Snapshot snapshot;
  add_leaves(snapshot, "", state);
  return snapshot;
}

Snapshot snapshot_of_digests(const Json& leaves) {
  Snapshot snapshot;
  for (const auto& [name, digest] : flatten_objects(leaves))
    snapshot[name] = {.digest = json_text(digest)};
  return snapshot;
}

Difference compare_snapshots(const Snapshot& a, const Snapshot& b, const Tolerance& tolerance) {
  Difference difference;
  for (const auto& [name, leaf] : a) {
    const auto other = b.find(name);
    const bool in_both = other != b.end();
    if (in_both && leaf.digest == other->second.digest) continue;
    if (in_both && is_incidental(name, leaf, other->second)) {
      difference.ignored.push_back(name);
    } else if (!in_both || !is_close(leaf, other->second, tolerance, difference.largest_error)) {
      difference.leaves.push_back(name);
    }
  }
  for (const auto& [name, leaf] : b) {
    if (!a.contains(name)) difference.leaves.push_back(name);
  }
  return difference;
}

Strings group_leaves(const Strings& some, const Snapshot& all) {
  const std::set<std::string> chosen(some.begin(), some.end());
  const auto groups_of = [](const std::string& name) {
    Strings groups;
    for (auto end = name.find_first_of(".:/"); end != std::string::npos;
         end = name.find_first_of(".:/", end + 1)) {
      // The dot of "optimizer.pt:state" is part of a file's name.
      if (name[end] != '.' || name.find(':', end) == std::string::npos)
        groups.push_back(name.substr(0, end));
    }
    return groups;
  };
  std::set<std::string> mixed;
  std::map<std::string, int> sizes;
  for (const auto& [name, leaf] : all) {
    for (auto& group : groups_of(name)) {
      ++sizes[group];
      if (!chosen.contains(name)) mixed.insert(std::move(group));
    }
  }
  std::set<std::string> names;
  for (const auto& name : chosen) {
    const auto groups = groups_of(name);
    const auto whole = std::find_if(groups.begin(), groups.end(), [&](const auto& group) {
      return sizes[group] > 1 && !mixed.contains(group);
    });
    names.insert(whole == groups.end() ? name : *whole);
  }
  return {names.begin(), names.end()};
}

}  // namespace tpu_run
