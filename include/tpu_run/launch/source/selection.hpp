#pragma once

#include <optional>

#include "tpu_run/config/config.hpp"
#include "tpu_run/os/file.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

/// The job's code: sorted paths, relative to the working folder. `left_out` names more to skip.
Strings select_source(const Config& config, const std::vector<fs::path>& left_out);

/// Whether a file's name says that it is a program, not something that a job wrote.
bool is_code(const fs::path& path);

}  // namespace tpu_run
