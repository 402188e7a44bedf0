#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "tpu_run/launch/metrics/format.hpp"

namespace tpu_run::metrics {

inline constexpr std::size_t kMaxLineBytes = std::size_t{16} * 1024;

/// Cuts one stream into lines for a format, which must outlive it.
class LineSplitter {
 public:
  LineSplitter(Stream stream, Format& format);

  void feed(std::string_view bytes);
  void finish();

 private:
  enum class Escape : std::uint8_t { none, opened, parameters };

  void keep(std::string_view text);
  void read_control(char byte);
  void read_escape(char byte);
  void end_kept_line(char ended_by);
  void end_line(std::string_view text, char ended_by);

  Format& format_;
  Line line_;
  std::string kept_;  ///< One byte over the limit marks a line as too long.
  Escape escape_ = Escape::none;
  char previous_end_ = 0;
  bool already_read_ = false;
};

}  // namespace tpu_run::metrics
