#include "tpu_run/dossier/followed_log.hpp"

#include <unistd.h>

#include "tpu_run/os/error.hpp"

namespace tpu_run {

void FollowedLog::look(
    const std::function<void(int fd, std::uint64_t from, std::uint64_t to)>& news) {
  const auto tell = [&] {
    const int fd = opened_.back().get();
    const auto size = static_cast<std::uint64_t>(std::max<off_t>(::lseek(fd, 0, SEEK_END), 0));
    if (size > offset_) news(fd, std::exchange(offset_, size), size);
  };
  const auto stamp = stamp_of(path_);
  if (!opened_.empty()) tell();
  if (!stamp || stamp->inode == inode_) return;
  try {
    opened_.push_back(open_regular_file(path_));
  } catch (const Error& error) {
    // A retry has just moved it into history.
    if (error.error_number() == ENOENT) return;
    throw;
  }
  inode_ = stamp->inode;
  offset_ = 0;
  tell();
}

}  // namespace tpu_run
