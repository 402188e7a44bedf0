#pragma once

#include <string>

#include "tpu_run/rehearse/divergence.hpp"

namespace tpu_run {

/// Why a resumed attempt parted from the uninterrupted run, as far as the evidence shows.
struct Diagnosis {
  /// Leaves and variables, in full.
  Strings not_restored;
  /// Leaves that differ, but only because something else did.
  Strings consequences;
  std::string cause;
  std::string advice;
};

/// `before` is the attempt whose checkpoint `resumed` restored.
Diagnosis diagnose(const AttemptTrace& resumed, const AttemptTrace& before,
                   const AttemptTrace& reference, const Divergence& divergence,
                   StateComparer& comparer);

/// "`a` and `b`".
std::string quoted_names(const Strings& names);

/// For a job that wrote the checkpoint that it had resumed from a second time.
Diagnosis replayed_step(std::int64_t step);

}  // namespace tpu_run
