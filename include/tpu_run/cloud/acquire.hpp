#pragma once

#include <vector>

#include "tpu_run/cloud/interrupts.hpp"
#include "tpu_run/cloud/preflight.hpp"
#include "tpu_run/cloud/rental.hpp"
#include "tpu_run/cloud/route.hpp"

namespace tpu_run::cloud {

/// The lease that would come next in the ledger, with its requests.
struct LeasePlan {
  Lease lease;
  std::vector<Request> requests;
};
LeasePlan plan_lease(const Order& order, const Ledger& ledger, const Preflight& project,
                     const std::string& zone);

/// Tries the zones in order, clearing each that fails, until the ledger's last lease is ready.
/// Throws Error, and leaves the last lease for the caller to clear.
Observation acquire(Rental& rental, const Order& order, const Preflight& project,
                    Interrupts& interrupts);

/// Writes what an observation shows into the lease.
void record_observation(Lease& lease, const Observation& seen);

}  // namespace tpu_run::cloud
