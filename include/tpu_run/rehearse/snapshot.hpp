#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tpu_run/os/json.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

/// Floats are equal if |a - b| <= atol + rtol·|b|.
struct Tolerance {
  double rtol = 0;
  double atol = 0;

  [[nodiscard]] bool exact() const { return rtol == 0 && atol == 0; }
  [[nodiscard]] bool accepts(double a, double b) const;
};

/// One named part of a job's state.
struct Leaf {
  std::string digest;
  std::string dtype;
  std::string text;
  /// All of its numbers if `whole`, else a sample, or none.
  std::span<const double> values;
  bool whole = false;
  bool floating = false;
  /// For JSON, where one list can mix both: which values were written as integers.
  std::vector<bool> integers;
  std::shared_ptr<const void> storage;
};

using Snapshot = std::map<std::string, Leaf>;

Snapshot snapshot_of_state(const Json& state);
Snapshot snapshot_of_digests(const Json& leaves);

struct Difference {
  Strings leaves;
  /// Clocks and the like, which differ between any two runs.
  Strings ignored;
  /// Over the floats whose values are known.
  double largest_error = 0;
};

Difference compare_snapshots(const Snapshot& a, const Snapshot& b, const Tolerance& tolerance);
/// Names `some` briefly, by each group of which it holds every leaf in `all`: "opt_state.mu".
Strings group_leaves(const Strings& some, const Snapshot& all);

}  // namespace tpu_run
