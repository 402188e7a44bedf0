#pragma once

#include <sys/types.h>

#include <optional>

#include "tpu_run/os/file.hpp"

namespace tpu_run {

/// A kernel lock in two parts. One belongs to the owning process and names it. The other lasts as
/// long as anyone holds fd(), so a helper can keep it after the owner was killed.
/// The owner must not open the file a second time: closing that would drop its part.
class Lock {
 public:
  /// Nothing if a living owner has it. A dead owner's helper is waited for, for a while.
  static std::optional<Lock> acquire(const fs::path& path);

  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  explicit Lock(Fd fd) : fd_(std::move(fd)) {}
  Fd fd_;
};

struct LockState {
  bool held = false;
  /// 0 for an owner on another machine or in another namespace.
  std::optional<pid_t> owner;
};

/// Changes nothing. Waits for a dead owner's helper as acquire() does.
LockState probe_lock(const fs::path& path);
/// Who holds a POSIX lock on the start of a file.
std::optional<pid_t> lock_owner(int fd);

}  // namespace tpu_run
