#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tpu_run::report {

/// Maps values to a share of a chart's side, and names round ones.
class Axis {
 public:
  struct Tick {
    double share = 0;
    std::string label;
  };

  /// From step 0.
  static Axis of_steps(double last);
  /// Logarithmic if the values are positive and span orders of magnitude. Both are finite.
  static Axis of_values(double lowest, double highest);
  /// Always linear.
  static Axis from_zero(double highest);

  /// From 0 to 1.
  [[nodiscard]] double share(double value) const;
  [[nodiscard]] std::vector<Tick> ticks() const;
  [[nodiscard]] bool is_logarithmic() const { return logarithmic_; }

 private:
  /// For a logarithmic axis, these are exponents.
  double low_ = 0;
  double high_ = 1;
  double least_spacing_ = 0;
  bool logarithmic_ = false;
};

}  // namespace tpu_run::report
