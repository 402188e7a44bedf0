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

struct Search {
  /// Told of the ledger as it is about to be, before each lease is requested. It may throw.
  std::function<void(const Ledger&)> announce;
  /// Goes round the zones again and again, for as long as it would wait in all of them.
  bool persists = false;
};
/// Tries the zones in order, clearing each that fails, until the ledger's last lease is ready.
/// Throws Error, and leaves the last lease for the caller to clear.
Observation acquire(Rental& rental, const Order& order, const Preflight& project,
                    const Search& search, Interrupts& interrupts);

}  // namespace tpu_run::cloud
