#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tpu_run/dossier/event.hpp"

namespace tpu_run::report {

struct Point {
  double step = 0;
  double value = 0;
};
using Series = std::vector<Point>;

/// Every number of one attempt's progress events, by name. `time` is one of them.
class Metrics {
 public:
  static constexpr std::size_t kMostNames = 1000;

  void add(const Event& progress);
  /// Leaves each series in rising order, with the last value given for each step.
  void finish();

  [[nodiscard]] const std::map<std::string, Series, std::less<>>& all() const { return series_; }
  /// Empty for a name that was never reported.
  [[nodiscard]] const Series& of(std::string_view name) const;
  [[nodiscard]] bool has_too_many_names() const { return has_too_many_names_; }

 private:
  void add(std::string_view name, Point point);

  std::map<std::string, Series, std::less<>> series_;
  bool has_too_many_names_ = false;
};

}  // namespace tpu_run::report
