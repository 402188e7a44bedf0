#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "tpu_run/dossier/tally.hpp"
#include "tpu_run/rehearse/contents.hpp"

namespace tpu_run {

/// What one progress event said, or several for the same step.
struct StepReport {
  std::map<std::string, double> values;
  std::string state_hash;
};

/// All that one attempt of a rehearsal did.
struct AttemptTrace {
  RunRecord run;
  Tally tally;
  std::map<std::int64_t, StepReport> steps;
  /// The steps came in rising order, so they count from the start of the run.
  bool steps_rise = true;
  std::map<std::int64_t, StoredCheckpoint> saves;
  /// It wrote other bytes under the name of the step that it had resumed from.
  bool saved_its_first_step_again = false;
  /// Digests of the live state just after restoring.
  Json restored_leaves;
  /// Digests of the training loop's variables, by the number of steps done.
  std::map<std::int64_t, Json> variables;
};

/// The attempts of a run, oldest first; none if it never opened.
/// Of a slice: what that host did, with the slice's result.
std::vector<AttemptTrace> read_traces(const fs::path& root, std::size_t host = 0);

}  // namespace tpu_run
