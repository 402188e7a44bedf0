#pragma once

#include "tpu_run/launch/plan.hpp"

namespace tpu_run {

/// Copies into the dossier what has been written in the working folder since that Unix time.
/// On the user's own machine it would be there for them; a rented host takes it along when it goes.
void keep_leftovers(const Plan& plan, double since, bool is_rented);
/// Tells the user where they are, and of those that stayed behind.
void mention_leftovers(const fs::path& root);

}  // namespace tpu_run
