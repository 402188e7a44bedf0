#pragma once

#include <string>

namespace tpu_run {

/// `*` also crosses folders, and a folder stands for all that is in it.
bool matches_glob(const std::string& glob, const std::string& relative_path);

}  // namespace tpu_run
