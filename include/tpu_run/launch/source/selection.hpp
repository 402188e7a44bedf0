#pragma once

#include <optional>

#include "tpu_run/config/config.hpp"
#include "tpu_run/os/file.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

/// The job's code: sorted paths, relative to the working folder. `left_out` names more to skip.
Strings select_source(const Config& config, const std::vector<fs::path>& left_out);

/// A dossier, a virtual environment or the like: nothing in it is the job's own.
bool is_tool_folder(const fs::path& folder);
/// Scripts that the command names, but that have no place in source/. They are hashed as inputs
/// are.
Strings code_outside_working_folder(const Config& config);

}  // namespace tpu_run
