#include "tpu_run/os/lock.hpp"

#include <fcntl.h>

#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run {
namespace {

constexpr off_t kOwnerByte = 0;
constexpr off_t kSharedByte = 1;
constexpr double kHelperWaitS = 10;

struct flock byte_at(off_t offset) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = offset, .l_len = 1};
}

bool take(int fd, int command, off_t offset, const fs::path& path) {
  auto range = byte_at(offset);
  if (::fcntl(fd, command, &range) == 0) return true;
  if (errno == EAGAIN || errno == EACCES) return false;
  throw os_error("lock", path);
}

std::optional<pid_t> holder(int fd, off_t offset) {
  auto range = byte_at(offset);
  if (::fcntl(fd, F_GETLK, &range) != 0 || range.l_type == F_UNLCK) return std::nullopt;
  return std::max(range.l_pid, 0);
}

}  // namespace

std::optional<Lock> Lock::acquire(const fs::path& path) {
  auto fd = open_file(path, O_RDWR | O_CREAT | O_NOFOLLOW);
  if (!take(fd.get(), F_SETLK, kOwnerByte, path) ||
      !wait_until([&] { return take(fd.get(), F_OFD_SETLK, kSharedByte, path); }, kHelperWaitS)) {
    return std::nullopt;
  }
  return Lock(std::move(fd));
}

LockState probe_lock(const fs::path& path) {
  LockState state;
  const Fd fd(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const auto settled = [&] {
    state.owner = lock_owner(fd.get());
    state.held = state.owner || holder(fd.get(), kSharedByte);
    return state.owner || !state.held;
  };
  if (fd) wait_until(settled, kHelperWaitS);
  return state;
}

std::optional<pid_t> lock_owner(int fd) { return holder(fd, kOwnerByte); }

}  // namespace tpu_run
