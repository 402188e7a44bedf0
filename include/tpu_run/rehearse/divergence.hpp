#pragma once

#include <optional>
#include <set>

#include "tpu_run/rehearse/state_comparer.hpp"
#include "tpu_run/rehearse/trace.hpp"

namespace tpu_run {

/// How one attempt compares with the uninterrupted run.
struct Divergence {
  /// Nothing if they agree.
  std::optional<std::int64_t> first_step;
  /// The first checkpoint that differs, and how.
  std::optional<std::int64_t> checkpoint_step;
  std::optional<StateComparer::Result> state;
  /// The first step whose metrics differ, whether or not those decide, and their names.
  std::optional<std::int64_t> metrics_step;
  Strings metrics;
  /// What there was to compare. Empty if nothing.
  std::set<std::string> compared;
  std::set<std::string> ignored;
  std::set<std::string> unread;
  double largest_error = 0;
};

/// How far a job's metrics can be lined up with the uninterrupted run's.
struct MetricRules {
  Tolerance tolerance;
  /// Steps mean the same in both. If not, only the run's very last values are comparable.
  bool aligned = true;
  /// The first report after a resume averages over fewer steps.
  bool averaged = false;
};

std::vector<StateComparer::Pair> common_saves(const AttemptTrace& attempt,
                                              const AttemptTrace& reference);
Divergence find_divergence(const AttemptTrace& attempt, const AttemptTrace& reference,
                           StateComparer& comparer, const MetricRules& rules);

}  // namespace tpu_run
