#pragma once

#include <string>
#include <vector>

#include "tpu_run/cli/command.hpp"

namespace tpu_run::cli {

/// tpu-run(1), in roff: every command and every config key.
std::string man_page(const std::vector<Command>& commands);

}  // namespace tpu_run::cli
