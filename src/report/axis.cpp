#include "tpu_run/report/axis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace tpu_run::report {
namespace {

constexpr double kMostIntervals = 6;
constexpr double kMargin = 0.05;
constexpr double kLeastLogarithmicRatio = 25;
constexpr double kMostSubdividedDecades = 2.7;
// Differences of values beyond this would overflow.
constexpr double kLargest = 1e300;

double round_up(double spacing) {
  const double power = std::pow(10, std::floor(std::log10(spacing)));
  for (const double factor : {1, 2, 5}) {
    if (factor * power >= spacing) return factor * power;
  }
  return 10 * power;
}

std::string label_of(double value) {
  const double size = std::abs(value);
  if (size >= 1e6 && size < 1e9) return fmt::format("{:.6g}M", value / 1e6);
  if (size >= 1e3 && size < 1e6) return fmt::format("{:.6g}k", value / 1e3);
  return fmt::format("{:.6g}", value);
}

}  // namespace

Axis Axis::of_steps(double last) {
  Axis axis;
  axis.high_ = std::max(last, 1.0);
  axis.least_spacing_ = 1;
  return axis;
}

Axis Axis::of_values(double lowest, double highest) {
  Axis axis;
  axis.logarithmic_ = lowest > 0 && highest > lowest * kLeastLogarithmicRatio;
  axis.low_ = axis.logarithmic_ ? std::log10(lowest) : std::clamp(lowest, -kLargest, kLargest);
  axis.high_ = axis.logarithmic_ ? std::log10(highest) : std::clamp(highest, -kLargest, kLargest);
  axis.least_spacing_ = axis.logarithmic_ ? 1 : 0;
  const double margin =
      std::max({(axis.high_ - axis.low_) * kMargin,
                std::abs(axis.high_) * (lowest == highest ? 0.5 : 1e-3), 1 / kLargest});
  const bool is_all_zero = lowest == 0 && highest == 0;
  axis.low_ -= is_all_zero ? 1 : margin;
  axis.high_ += is_all_zero ? 1 : margin;
  return axis;
}

Axis Axis::from_zero(double highest) {
  auto axis = of_values(0, highest);
  axis.low_ = 0;
  return axis;
}

double Axis::share(double value) const {
  return std::clamp(((logarithmic_ ? std::log10(value) : value) - low_) / (high_ - low_), 0.0, 1.0);
}

std::vector<Axis::Tick> Axis::ticks() const {
  const double spacing = round_up(std::max((high_ - low_) / kMostIntervals, least_spacing_));
  std::vector<Tick> ticks;
  if (logarithmic_ && high_ - low_ < kMostSubdividedDecades) {
    for (auto decade = std::lround(std::floor(low_)); decade <= std::lround(high_); ++decade) {
      for (const double factor : {1, 2, 5}) {
        const double value = factor * std::pow(10, decade);
        if (share(value) > 0 && share(value) < 1) ticks.push_back({share(value), label_of(value)});
      }
    }
    return ticks;
  }
  const auto last = std::llround(std::floor(high_ / spacing));
  for (auto index = std::llround(std::ceil(low_ / spacing)); index <= last; ++index) {
    const double place = static_cast<double>(index) * spacing;
    const double value = logarithmic_ ? std::pow(10, place) : place;
    ticks.push_back({share(value), label_of(value)});
  }
  return ticks;
}

}  // namespace tpu_run::report
