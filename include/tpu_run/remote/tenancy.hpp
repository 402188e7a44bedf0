#pragma once

#include <optional>
#include <string>

namespace tpu_run {

/// What a host on Google Cloud is told beside its job, so that it can do without us.
struct Tenancy {
  /// The run's address; empty if it has no bucket.
  std::string bucket;
  /// How long the bucket may fail before a job is refused, or its weights are sent home instead;
  /// and how long a host that has not had its job may be out of reach.
  double patience_s = 0;
  /// Where the machine's guard keeps its state; empty on a machine that we did not rent.
  std::string guard_folder;
  /// How long before the guard's deadline the job is told to stop.
  double closing_s = 0;
  /// How long after the last upload the guard ends the rental; nothing if that is held.
  std::optional<double> linger_s;
  std::string lease;
  double paid_from = 0;
};

}  // namespace tpu_run
