#pragma once

#include <vector>

#include "tpu_run/os/file.hpp"

namespace tpu_run {

/// Tells whether any process has read from, or mapped, one of some files.
class ReadWatch {
 public:
  explicit ReadWatch(const std::vector<fs::path>& files);
  [[nodiscard]] bool any_was_read() const;

 private:
  Fd watcher_;
};

}  // namespace tpu_run
