#pragma once

#include <optional>
#include <vector>

#include "tpu_run/dossier/ledger.hpp"

namespace tpu_run::cloud {

/// This user's rentals that may have machines, and that no process controls; with `root`, only the
/// one that has that run. Asks nobody.
std::vector<Ledger> unattended_rentals(const std::optional<fs::path>& root = {});
/// One warning for each of those, but for the overdue ones, which every command mentions.
void mention_unattended_rentals(const std::optional<fs::path>& root = {});
/// The run below the working folder whose controller has died. Throws Error if there are several.
std::optional<fs::path> orphaned_run();

}  // namespace tpu_run::cloud
