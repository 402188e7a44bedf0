#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "tpu_run/os/file.hpp"

namespace tpu_run {

/// A roomy pipe whose reading end never blocks.
struct Pipe {
  Fd reader;
  Fd writer;

  static Pipe unnamed();
  /// Of the usual size, since a user may have only a few dozen roomy ones.
  static Pipe small();
  /// Others open `path` to write. Our own `writer` keeps the pipe from ending between them.
  static Pipe named(const fs::path& path);

  /// What is waiting, up to the size of `buffer`. At the end of the stream, closes `reader`.
  std::string_view read(std::span<char> buffer);
};

/// Until one of `fds` has something to read or has ended, or for `seconds`. Skips those below 0.
void wait_readable(const std::vector<int>& fds, double seconds);
bool is_readable(int fd);

}  // namespace tpu_run
