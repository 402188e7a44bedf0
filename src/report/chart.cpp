#include "tpu_run/report/chart.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "tpu_run/report/axis.hpp"
#include "tpu_run/report/wording.hpp"

namespace tpu_run::report {
namespace {

// The drawing's own units. It is stretched to fit, so all text stands outside it, in HTML.
constexpr double kSide = 1000;
constexpr double kColumns = 500;
constexpr double kMarkColumns = 150;
constexpr std::size_t kColours = 6;
constexpr std::size_t kMostDots = 40;

/// The finite points that fall into one column of the drawing, with nothing between them.
struct Column {
  double x = 0;
  double low = 0;
  double high = 0;
  double sum = 0;
  std::size_t count = 0;
  bool after_gap = false;
};

class Plotter {
 public:
  explicit Plotter(const Chart& chart)
      : chart_(chart), steps_(Axis::of_steps(chart.last_step)), values_(value_axis(chart)) {}

  Html draw() {
    for (const auto& mark : chart_.marks) add_mark(mark);
    Html paths;
    for (const auto& line : chart_.lines) paths += draw_line(line);
    Html grid;
    for (const auto& tick : values_.ticks())
      grid += html(R"(<div class="y" style="bottom:{:.2f}%"><span>{}</span></div>)",
                   100 * tick.share, tick.label);
    for (const auto& tick : steps_.ticks())
      grid += html(R"(<div class="x" style="left:{:.2f}%">{}</div>)", 100 * tick.share, tick.label);
    return html(
        R"(<figure><figcaption><b>{0}</b> <span>by step{1}</span></figcaption><div class="plot">{2})"
        R"(<svg viewBox="0 0 {3} {3}" preserveAspectRatio="none" role="img" aria-label="{0} by step">)"
        "{4}</svg>{5}</div></figure>\n",
        chart_.title, values_.is_logarithmic() ? ", on a logarithmic scale" : "", grid, kSide,
        paths, marks_);
  }

 private:
  static Axis value_axis(const Chart& chart) {
    double lowest = INFINITY;
    double highest = -INFINITY;
    for (const auto& line : chart.lines) {
      for (const auto& point : line.points) {
        if (!std::isfinite(point.value)) continue;
        lowest = std::min(lowest, point.value);
        highest = std::max(highest, point.value);
      }
    }
    if (lowest > highest) return Axis::from_zero(1);
    const auto axis = Axis::of_values(lowest, highest);
    return chart.from_zero && !axis.is_logarithmic() ? Axis::from_zero(highest) : axis;
  }

  void add_mark(const Chart::Mark& mark) {
    const double share = steps_.share(mark.step);
    if (!marked_.emplace(mark.kind, mark.run, std::lround(share * kMarkColumns)).second) return;
    marks_ += html(R"(<i class="{} {}" style="left:{:.2f}%" title="{}"></i>)", mark.kind,
                   run_class(mark.run), 100 * share, mark.title);
  }

  std::vector<Column> columns_of(const Chart::Line& line) {
    std::vector<Column> columns;
    bool in_gap = true;
    double marked_at = -kSide;
    for (const auto& [step, value] : line.points) {
      const double x = steps_.share(step) * kSide;
      if (!std::isfinite(value)) {
        in_gap = true;
        if (x - marked_at < kSide / kMarkColumns) continue;
        add_mark(
            {"not-finite", 0, step, fmt::format("{} at step {}", rounded(value), whole(step))});
        marked_at = x;
        continue;
      }
      if (columns.empty() || x - columns.back().x >= kSide / kColumns)
        columns.push_back({.x = x, .low = value, .high = value, .after_gap = in_gap});
      in_gap = false;
      auto& column = columns.back();
      column.low = std::min(column.low, value);
      column.high = std::max(column.high, value);
      column.sum += value;
      ++column.count;
    }
    return columns;
  }

  [[nodiscard]] double y_of(double value) const { return (1 - values_.share(value)) * kSide; }

  /// The mean of each column, over a bar from its lowest to its highest, so no spike is lost.
  Html draw_line(const Chart::Line& line) {
    Html range;
    Html mean;
    Html dots;
    const auto columns = columns_of(line);
    for (const auto& column : columns) {
      const double y = y_of(column.sum / static_cast<double>(column.count));
      mean += column.after_gap ? html("M{:.1f} {:.0f}h0", column.x, y)
                               : html("L{:.1f} {:.0f}", column.x, y);
      if (column.count > 1)
        range += html("M{:.1f} {:.0f}V{:.0f}", column.x, y_of(column.low), y_of(column.high));
      if (line.points.size() <= kMostDots && chart_.last_step <= kMostDots)
        dots += html("M{:.1f} {:.0f}h0", column.x, y);
    }
    return html(R"(<g class="{}{}"><path class="range" d="{}"/><path class="mean" d="{}"/>)"
                R"(<path class="dots" d="{}"/></g>)",
                run_class(line.run), line.redone ? " redone" : "", range, mean,
                columns.size() == 1 ? mean : dots);
  }

  const Chart& chart_;
  Axis steps_;
  Axis values_;
  Html marks_;
  std::set<std::tuple<std::string, std::size_t, long>> marked_;
};

}  // namespace

Html draw(const Chart& chart) { return Plotter(chart).draw(); }

std::string run_class(std::size_t run) { return fmt::format("run{}", run % kColours); }

}  // namespace tpu_run::report
