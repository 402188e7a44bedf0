#pragma once

#include <atomic>
#include <future>
#include <string>

#include "tpu_run/os/file.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run {

/// A new file that only grows. Hashing and write-back trail the appends on other threads.
class AppendLog {
 public:
  explicit AppendLog(fs::path path);

  /// All or nothing: after a failed write the file ends where it did before.
  void append(std::string_view bytes);
  /// From any thread.
  void sync() const;
  /// The digest of all that was appended. Call once, after the last append.
  std::string finish();

  [[nodiscard]] std::uint64_t size() const { return size_; }
  [[nodiscard]] int fd() const { return fd_.get(); }

 private:
  void catch_up();

  fs::path path_;
  Fd fd_;
  std::atomic<std::uint64_t> size_ = 0;
  std::atomic<std::uint64_t> hashed_ = 0;
  Sha256 hash_;
  std::future<void> hashing_;
  std::future<void> syncing_;
};

}  // namespace tpu_run
