#pragma once

#include <string_view>

#include "tpu_run/os/error.hpp"

namespace tpu_run {

// Each writes one line to stderr, from any thread.
void log_info(std::string_view message);
void log_warning(std::string_view message);
void log_hint(std::string_view message);
void log_error(const Error& error);

}  // namespace tpu_run
