#pragma once

#include <string>
#include <string_view>

namespace tpu_run {

/// Cuts a stream into lines, holding no more than `limit` bytes of one.
class LineSplitter {
 public:
  explicit LineSplitter(std::size_t limit) : limit_(limit) {}

  /// Calls `sink(line, too_long)` for each line that `bytes` ends. One too long comes cut short.
  template <class Sink>
  void feed(std::string_view bytes, Sink sink) {
    for (auto end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
      if (held_.empty() && end <= limit_) {
        sink(bytes.substr(0, end), false);
      } else {
        hold(bytes.substr(0, end));
        sink(std::string_view(held_), held_.size() > limit_);
        held_.clear();
      }
      bytes.remove_prefix(end + 1);
    }
    hold(bytes);
  }

  /// What follows the last newline.
  [[nodiscard]] std::string_view unfinished() const { return held_; }

 private:
  void hold(std::string_view bytes) { held_ += bytes.substr(0, limit_ + 1 - held_.size()); }

  std::size_t limit_;
  std::string held_;
};

}  // namespace tpu_run
