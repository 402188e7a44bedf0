#pragma once

#include <string>
#include <vector>

#include "tpu_run/cli/command.hpp"

namespace tpu_run::cli {

/// What the scripts in src/cli/shell call on each Tab, so that they never fall behind the binary.
constexpr const char* kCompleteCommand = "__complete";

/// `words` follow the program's name; the last is the unfinished one. The answer's first line is
/// "files", "folders", "hosts", "programs" or "words". After "words" comes a line for each
/// candidate: the whole word, a tab, and what it means.
std::string complete(const std::vector<Command>& commands, Strings words);

}  // namespace tpu_run::cli
