#include "tpu_run/report/csv.hpp"

#include <algorithm>
#include <cmath>

namespace tpu_run::report {
namespace {

/// A spreadsheet runs a cell that starts like a formula, quoted or not, unless ' comes first.
std::string text_cell(std::string_view raw) {
  auto text = one_line(valid_utf8(raw));
  if (trim(text).find_first_of("=+-@") == 0) text = fmt::format("'{}", text);
  // Where ; separates the cells, a formula could start after one.
  for (const char* start : {"=", "+", "-", "@"})
    text = replace_all(text, fmt::format(";{}", start), fmt::format(";'{}", start));
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  return '"' + replace_all(text, "\"", "\"\"") + '"';
}

void add_rows(std::string& csv, const std::string& run, const Attempt& attempt,
              const Strings& names) {
  std::vector<std::span<const Point>> columns;
  for (const auto& name : names) columns.push_back(attempt.kept(attempt.metrics.of(name)));
  const auto out = std::back_inserter(csv);
  while (true) {
    std::optional<double> step;
    for (const auto& rest : columns) {
      if (!rest.empty()) step = std::min(step.value_or(rest.front().step), rest.front().step);
    }
    if (!step) return;
    fmt::format_to(out, "{},{},{}", run, attempt.run.attempt, static_cast<std::int64_t>(*step));
    for (auto& rest : columns) {
      csv += ',';
      if (rest.empty() || rest.front().step != step) continue;
      const double value = rest.front().value;
      if (std::isfinite(value)) {
        fmt::format_to(out, "{}", value);
      } else {
        csv += json_text(json_number(value));
      }
      rest = rest.subspan(1);
    }
    csv += '\n';
  }
}

}  // namespace

std::string to_csv(const std::vector<Story>& stories) {
  auto names = metric_names(stories);
  names.insert(names.begin(), "time");
  std::string csv = kFirstColumns;
  for (const auto& name : names)
    csv += ',' + text_cell(name == "run" || name == "attempt" ? "worker_" + name : name);
  csv += '\n';
  for (const auto& story : stories) {
    for (const auto& attempt : story.attempts)
      add_rows(csv, text_cell(story.label), attempt, names);
  }
  return csv;
}

}  // namespace tpu_run::report
