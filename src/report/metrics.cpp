#include "tpu_run/report/metrics.hpp"

#include <algorithm>

#include "tpu_run/os/text.hpp"

namespace tpu_run::report {
namespace {

/// Calls `visit(key, value)` with the text of each member of an object that is known to be valid.
/// Building a million objects would take longer than all the rest of a report.
template <class Visit>
void for_each_member(std::string_view object, Visit visit) {
  int depth = 0;
  std::size_t start = 0;
  std::size_t colon = 0;
  for (std::size_t at = 0; at < object.size(); ++at) {
    const char c = object[at];
    if (c >= '-' && c <= '9') continue;
    if (c == '"') at = end_of_json_string(object, at) - 1;
    if (depth == 1 && c == ':') colon = at;
    if (depth == 1 && (c == ',' || c == '}') && colon > start)
      visit(trim(object.substr(start, colon - start)),
            trim(object.substr(colon + 1, at - colon - 1)));
    if (c == '{' || c == '[') ++depth;
    if (c == '}' || c == ']') --depth;
    if (depth == 1 && (c == '{' || c == ',')) start = at + 1;
  }
}

std::string_view unquoted(std::string_view text) { return text.substr(1, text.size() - 2); }

std::optional<double> number_in(std::string_view value) {
  if (!value.starts_with('"')) return parse_number(value);
  const auto text = unquoted(value);
  if (text == "NaN" || text.ends_with("Infinity")) return number_from_json(text);
  return parse_number(trim(text));
}

bool is_metric(std::string_view name) {
  return name != "step" && name != "event" && name != "state_hash" && name != "seq" &&
         name != "worker_seq";
}

}  // namespace

void Metrics::add(const Event& progress) {
  const auto step = static_cast<double>(progress.step.value_or(0));
  for_each_member(progress.text, [&](std::string_view key, std::string_view value) {
    const auto number = is_metric(unquoted(key)) ? number_in(value) : std::nullopt;
    if (!number) return;
    if (key.find('\\') == std::string_view::npos) return add(unquoted(key), {step, *number});
    add(json_text(Json::parse(key)), {step, *number});
  });
}

void Metrics::add(std::string_view name, Point point) {
  auto found = series_.find(name);
  if (found == series_.end()) {
    has_too_many_names_ = series_.size() >= kMostNames;
    if (has_too_many_names_) return;
    found = series_.emplace(name, Series{}).first;
  }
  found->second.push_back(point);
}

void Metrics::finish() {
  for (auto& [name, series] : series_) {
    if (!std::ranges::is_sorted(series, {}, &Point::step))
      std::ranges::stable_sort(series, {}, &Point::step);
    const auto same_step = [](const Point& a, const Point& b) { return a.step == b.step; };
    series.erase(series.begin(), std::unique(series.rbegin(), series.rend(), same_step).base());
  }
}

const Series& Metrics::of(std::string_view name) const {
  static const Series kNone;
  const auto found = series_.find(name);
  return found == series_.end() ? kNone : found->second;
}

}  // namespace tpu_run::report
