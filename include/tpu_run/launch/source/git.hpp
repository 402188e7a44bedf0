#pragma once

#include <set>
#include <string>

#include "tpu_run/os/json.hpp"

namespace tpu_run {

/// Whether the working folder is inside a git checkout. Starts no process.
bool is_in_git();
/// What git tracks or does not ignore below the working folder, submodules included.
std::set<std::string> list_git_files();
/// `commit`, `branch`, `dirty` and `remote`; null outside git.
Json describe_git();

}  // namespace tpu_run
