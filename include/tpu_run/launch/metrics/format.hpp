#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "tpu_run/launch/metrics/reader.hpp"

namespace tpu_run::metrics {

/// One line, or one drawing of a line that is redrawn, without colours or control characters.
struct Line {
  Stream stream = Stream::out;
  std::string_view text;
  char ended_by = 0;             ///< '\n', '\r' or '\b'; 0 if nothing has ended it.
  bool after_newline = false;    ///< No text came between the last '\n' and this.
  bool after_backspace = false;  ///< It began by erasing an earlier drawing.
  bool moves_up = false;         ///< It sends the cursor up, as a bar nested under another does.
};

/// One framework's way of printing its progress.
class Format {
 public:
  virtual ~Format() = default;

  /// A line too long to keep arrives with no text.
  virtual void read(const Line& line) = 0;
  /// Offers the start of a line. Return true if the rest cannot matter; `read` then never sees it.
  virtual bool read_start(const Line& /*line*/) { return false; }
  virtual void finish() {}
  [[nodiscard]] virtual Counting counting() const = 0;
};

struct Context {
  std::int64_t resume_step = 0;
  Reader::Sink report;
};

std::unique_ptr<Format> make_flax(Context context);
std::unique_ptr<Format> make_huggingface(Context context);
std::unique_ptr<Format> make_keras(Context context);
std::unique_ptr<Format> make_maxtext(Context context);
std::unique_ptr<Format> make_torch_xla(Context context);
/// Throws std::invalid_argument if the pattern does not compile or names no group.
std::unique_ptr<Format> make_pattern(const std::string& pattern, Context context);

}  // namespace tpu_run::metrics
