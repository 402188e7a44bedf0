#pragma once

#include <functional>
#include <optional>

#include "tpu_run/dossier/seal.hpp"
#include "tpu_run/launch/plan.hpp"
#include "tpu_run/os/lock.hpp"
#include "tpu_run/os/signals.hpp"

namespace tpu_run {

struct Outcome {
  fs::path root;
  RunRecord run;
  Json summary;
  /// The signal that asked us to stop, if one did.
  std::optional<int> signal;
};

// The steps that open an attempt on disk.
RunRecord first_record(const Plan& plan);
/// Moves the last attempt into history, and carries its lasting notes into `run`.
void close_previous(const Plan& plan, const Resumption& resumption, RunRecord& run);
/// Returns the digests of the records that will not change again.
KnownDigests write_records(const Plan& plan, const RunRecord& run, const Json& environment);

/// Opens the attempt on disk, runs it and seals it. Throws Error while the folder is as it was, and
/// LateError after that. `opened` is called once the attempt is on disk.
Outcome run_attempt(const Plan& plan, const Lock& lock, SignalInbox& signals,
                    const std::function<void()>& opened);

}  // namespace tpu_run
