#pragma once

#include <cstdint>
#include <optional>

#include "tpu_run/os/file.hpp"

namespace tpu_run {

/// Splits the process, so that one half can outlive the terminal. Make it before any thread starts.
class Detachment {
 public:
  /// What becomes of Ctrl-C and TERM while the foreground half waits.
  enum class Signals : std::uint8_t { end_the_foreground, passed_on };
  explicit Detachment(Signals signals = Signals::end_the_foreground);

  /// In the foreground half, once the other has called release() (0) or ended (its exit code).
  /// Nothing in the background half.
  [[nodiscard]] std::optional<int> foreground_exit_code() const { return exit_code_; }
  /// The background half lets go of the terminal, and the foreground half goes on.
  void release();

 private:
  Fd released_;
  std::optional<int> exit_code_;
};

}  // namespace tpu_run
