#pragma once

#include <optional>
#include <vector>

#include "tpu_run/cli/command.hpp"

namespace tpu_run::cli {

struct Invocation {
  const Command* command;
  Arguments arguments;
};

/// Nothing if it has printed the help or the version instead. Throws Error.
std::optional<Invocation> parse(const std::vector<Command>& commands, Strings words);

}  // namespace tpu_run::cli
