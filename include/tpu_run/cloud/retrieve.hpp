#pragma once

#include "tpu_run/cloud/depot.hpp"

namespace tpu_run::cloud {

/// Those that are gone count as preempted, unless they are known to have been deleted.
enum class Machines : std::uint8_t { may_live, are_gone, were_deleted };

/// Brings the dossier up to what the bucket has, all but its weights. If the hosts have uploaded
/// their last, or are gone, it ends sealed and no longer away. Returns whether it has changed.
/// Throws Error for a dossier that has gone its own way.
bool retrieve(Depot& depot, const Depot::Contents& contents, const fs::path& root,
              Machines machines);

/// Adds what other controllers have rented for the run, and what its hosts say of their leases.
void learn_from(const Depot::Contents& contents, Ledger& ledger);

}  // namespace tpu_run::cloud
