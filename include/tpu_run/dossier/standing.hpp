#pragma once

#include "tpu_run/dossier/dossier.hpp"

namespace tpu_run {

/// Where a run stands, as `status --json` gives it. Costs the same for any number of steps.
Json describe_standing(const Dossier& dossier);

}  // namespace tpu_run
