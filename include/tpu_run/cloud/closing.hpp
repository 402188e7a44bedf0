#pragma once

#include <optional>

#include "tpu_run/cloud/rental.hpp"

namespace tpu_run::cloud {

/// Seals the rental's evidence into its dossier, if that still exists. A run that never came home
/// is sealed as far as it did. Where no job ran, the dossier says so, with `failure` as the reason,
/// so that `verify` can still show the cleanup. Throws Error.
void close_dossier(Rental& rental, const std::optional<Error>& failure);

}  // namespace tpu_run::cloud
