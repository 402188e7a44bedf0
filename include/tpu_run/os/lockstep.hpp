#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "tpu_run/os/file.hpp"

namespace tpu_run {

/// Has the kernel stop a process group inside each write that it makes to given pipes or below a
/// folder. However fast the group runs, it then waits at that very write until release().
class Lockstep {
 public:
  /// `pipes` are reading ends, and must stay open.
  Lockstep(pid_t group, const std::vector<int>& pipes, fs::path folder);

  struct Touch {
    /// Closed or renamed into place, not created or written.
    bool finished;
    fs::path path;  ///< Relative to the folder.
  };

  /// Readable when take_touches() has news.
  [[nodiscard]] int fd() const { return watcher_.get(); }
  std::vector<Touch> take_touches();
  void release() const;

 private:
  void stop_group_on_input(int fd) const;
  void watch(const fs::path& relative);

  pid_t group_;
  fs::path folder_;
  Fd watcher_;
  std::map<int, fs::path> watched_;
};

}  // namespace tpu_run
