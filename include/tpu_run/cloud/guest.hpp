#pragma once

#include "tpu_run/cloud/closing.hpp"
#include "tpu_run/cloud/wish.hpp"

namespace tpu_run::cloud {

/// As find_ledger(), but a guest's dossier stands for the rental that it ran on.
Ledger find_rental(const std::string& dossier_or_id);

/// Runs a job on a TPU that is there already, and leaves it there. `on` is a rental's dossier or
/// id, or the name of a node to borrow. Throws Error while no job has been sent.
Settlement run_on(const std::string& on, Wish wish, const Dialogue& dialogue);

/// The ledger that stands for a node of the user's own, with a key and the hosts to reach it by.
/// It is kept, so that the next job need not ask again. Throws Error.
Ledger borrow(const std::string& name, const Config& config);

}  // namespace tpu_run::cloud
