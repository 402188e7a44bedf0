#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "tpu_run/os/environment.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

/// A helper program whose whole output is wanted.
struct Command {
  Strings arguments;
  std::optional<Variables> variables;  ///< Ours, if not given.
  fs::path folder;                     ///< Ours, if empty.
  double timeout_s = 60;
};

struct CommandResult {
  /// The exit code or minus the signal; nothing if it could not start or ran out of time.
  std::optional<int> returncode;
  std::string out;
  std::string err;  ///< With no returncode, the reason.

  [[nodiscard]] bool succeeded() const { return returncode == 0; }
  [[nodiscard]] std::string last_error_line() const;
};

/// From any thread. The program reads no input, and dies if this process does.
CommandResult run_command(const Command& command);

}  // namespace tpu_run
