#pragma once

#include "tpu_run/starter/draft.hpp"
#include "tpu_run/starter/script.hpp"

namespace tpu_run::starter {

/// The words that start the project's Python, both here and on a host that `setup` has prepared.
Strings python_command();
/// Adds `setup`, and `source` where a host would otherwise lack a file that setup reads.
void add_dependencies(Draft& draft, const Script& script);

}  // namespace tpu_run::starter
