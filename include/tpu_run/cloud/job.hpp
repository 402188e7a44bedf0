#pragma once

#include <optional>
#include <vector>

#include "tpu_run/cloud/interrupts.hpp"
#include "tpu_run/cloud/rental.hpp"
#include "tpu_run/remote/remote.hpp"

namespace tpu_run::cloud {

/// Rented hosts do not last, and cloud/ is ours.
Placement placement_on(std::vector<Host> hosts);

/// How long before the lifetime ends the job is told to stop, so that it can save and come home.
double closing_time_s(double lifetime_s, double grace_s);

/// Runs the job on the rental's hosts, and brings it home. Throws Error.
Outcome run_job(Rental& rental, const LaunchRequest& request, const Placement& placement,
                double grace_s, Interrupts& interrupts);

/// Stops a job that is still away, and brings it home. It gives up when the machine is gone, on a
/// Ctrl-C, and on hosts that are out of reach for as long as the ledger's patience.
void rescue_job(Rental& rental, Interrupts& interrupts);

}  // namespace tpu_run::cloud
