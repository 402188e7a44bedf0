#pragma once

#include <vector>

#include "tpu_run/cli/command.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run::cli {

// Refusals that say what the user most likely meant.

Error unknown_command(const std::vector<Command>& commands, const std::string& word);
/// `extras` are the words that the command had no place for, at least one.
Error unexpected_words(const Command& command, const Strings& extras);

}  // namespace tpu_run::cli
