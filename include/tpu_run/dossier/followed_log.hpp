#pragma once

#include <functional>
#include <vector>

#include "tpu_run/os/file.hpp"

namespace tpu_run {

/// A growing log that each new attempt replaces.
class FollowedLog {
 public:
  explicit FollowedLog(fs::path path) : path_(std::move(path)) {}

  /// Tells which bytes are new. The descriptors stay open as long as this lasts.
  void look(const std::function<void(int fd, std::uint64_t from, std::uint64_t to)>& news);

 private:
  fs::path path_;
  std::vector<Fd> opened_;
  std::uint64_t inode_ = 0;
  std::uint64_t offset_ = 0;
};

}  // namespace tpu_run
