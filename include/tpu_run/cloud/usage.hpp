#pragma once

#include "tpu_run/dossier/ledger.hpp"

namespace tpu_run::cloud {

/// usage.json: what the ledger has paid for, and what the attempts in its dossier made of that.
Json describe_usage(const Ledger& ledger);

}  // namespace tpu_run::cloud
