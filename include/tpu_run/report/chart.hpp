#pragma once

#include <span>
#include <string>
#include <vector>

#include "tpu_run/report/html.hpp"
#include "tpu_run/report/metrics.hpp"

namespace tpu_run::report {

/// One quantity over the steps, for any number of runs. Its size does not grow with the steps.
struct Chart {
  struct Line {
    std::size_t run = 0;
    std::span<const Point> points;
    /// A later attempt made these steps again.
    bool redone = false;
  };
  struct Mark {
    /// Its class in page.css: save, restart, preemption or not-finite.
    std::string kind;
    std::size_t run = 0;
    double step = 0;
    std::string title;
  };

  std::string title;
  double last_step = 0;
  /// Unless the values call for a logarithmic scale.
  bool from_zero = false;
  std::vector<Line> lines;
  std::vector<Mark> marks;
};

Html draw(const Chart& chart);
/// The class that gives a run its colour.
std::string run_class(std::size_t run);

}  // namespace tpu_run::report
