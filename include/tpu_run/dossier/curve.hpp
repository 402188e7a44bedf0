#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tpu_run/dossier/dossier.hpp"

namespace tpu_run {

struct CurvePoint {
  std::int64_t step = 0;
  std::optional<double> loss;
  /// A short hash of the worker's state_hash; 0 if it gave none.
  std::size_t state = 0;
};

using Curve = std::vector<CurvePoint>;

/// One point for each step of the whole run, in rising order. Where steps were replayed, the later
/// attempt wins.
Curve read_curve(const Dossier& dossier, const RunRecord& run);

}  // namespace tpu_run
