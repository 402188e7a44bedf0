#pragma once

#include <functional>
#include <optional>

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

/// Opens the attempt on disk, runs it and seals it. Throws Error while the folder is as it was, and
/// LateError after that. `opened` is called once the attempt is on disk.
Outcome run_attempt(const Plan& plan, const Lock& lock, SignalInbox& signals,
                    const std::function<void()>& opened);

}  // namespace tpu_run
