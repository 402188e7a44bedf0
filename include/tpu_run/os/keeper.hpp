#pragma once

#include <sys/types.h>

#include <cstdint>

#include "tpu_run/os/environment.hpp"
#include "tpu_run/os/file.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

/// A program to run under a keeper.
struct KeptProgram {
  fs::path executable;
  Strings arguments;
  Variables variables;
  int stdout_fd = -1;
  int stderr_fd = -1;
  /// Kept open until the last descendant is gone.
  int lock_fd = -1;
  /// Removed if the keeper outlives its parent.
  fs::path scratch;
  /// The process waits for SIGCONT before it becomes the program.
  bool start_stopped = false;
};

enum class KeeperOrder : char { term_leader, term_all, kill_all };

struct KeeperReport {
  enum class Kind : std::int32_t { started, start_failed, leader_exited, all_gone };
  Kind kind;
  std::int32_t value;  ///< A pid, an errno or a wait status.
};

/// The body of the keeper process: starts the program in a session of its own, adopts and reaps all
/// its descendants, and kills them when `socket` ends.
[[noreturn]] void run_keeper(const KeptProgram& program, int socket);

}  // namespace tpu_run
