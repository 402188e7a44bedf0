#include "tpu_run/launch/metrics/line_splitter.hpp"

#include <bit>
#include <cstring>

namespace tpu_run::metrics {
namespace {

bool is_control(char byte) { return static_cast<unsigned char>(byte) < ' '; }

bool ends_line(char byte) { return byte == '\n' || byte == '\r' || byte == '\b'; }

/// The length of the text before the first control character. Every byte of the job's output passes
/// through here, so it looks at eight at a time.
std::size_t plain_length(std::string_view bytes) {
  std::size_t length = 0;
  if constexpr (std::endian::native == std::endian::little) {
    constexpr std::uint64_t kEachByte = 0x0101010101010101;
    for (std::uint64_t word = 0; length + sizeof word <= bytes.size(); length += sizeof word) {
      std::memcpy(&word, bytes.data() + length, sizeof word);
      const std::uint64_t below_space = (word - kEachByte * ' ') & ~word & (kEachByte * 0x80);
      if (below_space != 0) return length + std::countr_zero(below_space) / 8;
    }
  }
  while (length < bytes.size() && !is_control(bytes[length])) ++length;
  return length;
}

}  // namespace

LineSplitter::LineSplitter(Stream stream, Format& format) : format_(format) {
  line_.stream = stream;
}

void LineSplitter::feed(std::string_view bytes) {
  while (!bytes.empty()) {
    if (escape_ != Escape::none && !is_control(bytes.front())) {
      read_escape(bytes.front());
      bytes.remove_prefix(1);
      continue;
    }
    const std::string_view text = bytes.substr(0, plain_length(bytes));
    if (text.size() == bytes.size()) {
      keep(text);
      break;
    }
    const char control = bytes[text.size()];
    bytes.remove_prefix(text.size() + 1);
    escape_ = Escape::none;
    if (kept_.empty() && ends_line(control)) {
      end_line(text, control);  // The usual case needs no copy.
    } else {
      keep(text);
      read_control(control);
    }
  }
  if (!kept_.empty() && !already_read_) {
    line_.text = std::string_view(kept_).substr(0, kMaxLineBytes);
    line_.ended_by = 0;
    already_read_ = format_.read_start(line_);
  }
}

void LineSplitter::finish() { end_kept_line(0); }

void LineSplitter::keep(std::string_view text) {
  if (!text.empty()) kept_.append(text.substr(0, kMaxLineBytes + 1 - kept_.size()));
}

void LineSplitter::read_control(char byte) {
  if (ends_line(byte)) {
    end_kept_line(byte);
  } else if (byte == '\x1b') {
    escape_ = Escape::opened;
  } else if (byte == '\t') {
    keep("\t");
  }
}

void LineSplitter::read_escape(char byte) {
  if (escape_ == Escape::opened && (byte == '[' || byte == '(')) {
    escape_ = Escape::parameters;
  } else if (escape_ == Escape::opened || static_cast<unsigned char>(byte) >= '@') {
    line_.moves_up |= escape_ == Escape::parameters && byte == 'A';
    escape_ = Escape::none;
  }
}

void LineSplitter::end_kept_line(char ended_by) {
  end_line(kept_, ended_by);
  kept_.clear();
}

void LineSplitter::end_line(std::string_view text, char ended_by) {
  const bool blank_line = ended_by == '\n' && previous_end_ != '\r';
  if (!already_read_ && (!text.empty() || blank_line)) {
    line_.text = text.substr(0, kMaxLineBytes);
    line_.ended_by = ended_by;
    if (text.size() <= kMaxLineBytes) {
      format_.read(line_);
    } else if (!format_.read_start(line_)) {
      line_.text = {};  // The cut could fall inside a number.
      format_.read(line_);
    }
  }
  line_.after_newline = ended_by == '\n' || (text.empty() && line_.after_newline);
  line_.after_backspace = ended_by == '\b' || (text.empty() && line_.after_backspace);
  line_.moves_up = false;
  previous_end_ = ended_by;
  already_read_ = false;
}

}  // namespace tpu_run::metrics
