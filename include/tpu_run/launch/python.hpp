#pragma once

#include <sys/types.h>

#include <optional>

#include "tpu_run/os/environment.hpp"
#include "tpu_run/os/json.hpp"

namespace tpu_run {

/// An interpreter, with the variables that decide which packages it sees.
struct Python {
  fs::path executable;
  Variables variables;
};

bool is_python_name(const fs::path& program);
/// The Python that a process runs, by the path that selects its virtual environment.
std::optional<Python> python_of(pid_t pid);
/// `python`, `python_executable` and `packages` (name to version); empty if it does not answer.
Json describe_python(const Python& python);

}  // namespace tpu_run
