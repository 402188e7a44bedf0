#pragma once

#include <atomic>
#include <functional>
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
  /// Asked a few times a second; true ends the program. With it, Ctrl-C does not reach the program.
  std::function<bool()> give_up;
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

/// A helper program to talk to. It is deaf to the terminal's signals, which are ours to act on,
/// and is expected to end when its input does.
class PipedProcess {
 public:
  /// From any thread. Throws Error if it cannot start.
  explicit PipedProcess(const Strings& arguments);
  PipedProcess(const PipedProcess&) = delete;
  PipedProcess& operator=(const PipedProcess&) = delete;
  ~PipedProcess() { finish(0); }

  // Neither blocks.
  [[nodiscard]] int input() const { return input_.get(); }
  [[nodiscard]] int output() const { return output_.get(); }
  /// Ends its input, and kills it after `patience_s`. The result has the end of its stderr.
  CommandResult finish(double patience_s);

 private:
  Fd input_;
  Fd output_;
  Fd errors_;
  pid_t pid_ = 0;
};

}  // namespace tpu_run
