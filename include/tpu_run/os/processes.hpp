#pragma once

#include <sys/types.h>

#include <cstdint>
#include <set>
#include <vector>

#include "tpu_run/os/environment.hpp"
#include "tpu_run/os/file.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

struct ProcessInfo {
  pid_t pid = 0;
  pid_t parent = 0;
  std::string name;
  std::int64_t cpu_ticks = 0;
  std::uint64_t caught_signals = 0;

  [[nodiscard]] bool catches(int signal) const {
    return ((caught_signals >> (signal - 1)) & 1U) != 0;
  }
};

// All of these describe a moment. A process that is gone, or another user's, gives empty answers.
std::vector<ProcessInfo> all_processes();
std::vector<ProcessInfo> descendants_of(pid_t ancestor);
Strings arguments_of(pid_t pid);
Variables variables_of(pid_t pid);
fs::path executable_of(pid_t pid);
fs::path working_folder_of(pid_t pid);
Strings files_held_by(pid_t pid);

/// For looking again and again on a machine with many processes: it remembers for a while which
/// are not the ancestor's, since none of those can become so.
class Descendants {
 public:
  explicit Descendants(pid_t ancestor) : ancestor_(ancestor) {}
  std::vector<ProcessInfo> look();

 private:
  pid_t ancestor_;
  std::set<pid_t> strangers_;
  double forget_at_ = 0;
};

/// Raises this process's limit on open files as far as it may.
void allow_most_open_files();

void signal_descendants(pid_t ancestor, int signal);
/// SIGABRT, with no core file.
void abort_process(pid_t pid);
/// Whether any process has the file open for writing. False where the kernel cannot tell.
bool is_being_written(const fs::path& path);

/// As Python's subprocess gives it: the exit code, or minus the signal.
int returncode_from(int wait_status);

}  // namespace tpu_run
