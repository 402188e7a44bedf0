#pragma once

#include <vector>

#include "tpu_run/os/file.hpp"
#include "tpu_run/os/line_splitter.hpp"

namespace tpu_run {

/// Keeps a slice's own logs: every host's lines behind its number, and the first host's events.
/// It goes on from wherever an earlier process left off.
class SliceLogs {
 public:
  SliceLogs(const fs::path& root, std::size_t hosts);

  /// Only once that host's logs are this attempt's.
  void take_news(std::size_t host);
  /// A last line needs no newline.
  void finish();

 private:
  struct Source {
    std::size_t host;
    const char* name;
    std::uint64_t offset = 0;
    std::size_t lines_to_skip = 0;
    LineSplitter lines;
  };
  static void add_line(Source& source, std::string_view line, std::string& text);
  void append(const char* name, std::string_view text) const;

  fs::path root_;
  std::vector<Source> sources_;
};

}  // namespace tpu_run
