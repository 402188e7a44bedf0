#include <cmath>

#include "tpu_run/launch/metrics/fields.hpp"
#include "tpu_run/launch/metrics/format.hpp"
#include "tpu_run/launch/metrics/trainer_pairing.hpp"

namespace tpu_run::metrics {
namespace {

/// One drawing of ` 25%|██▌  | 5/20 [00:01<00:03, 4.00it/s]`.
struct Drawing {
  std::int64_t step = 0;
  std::int64_t total = 0;
  bool has_rate = false;  ///< A bar's first drawing has none.
};

/// The Trainer's bar has no label, unlike those for downloads, weights and datasets.
std::optional<Drawing> parse_drawing(std::string_view text) {
  skip_spaces(text);
  if (!take_count(text) || !take(text, "%|")) return std::nullopt;
  take_until(text, "| ");
  const auto step = take_count(text);
  const auto total = take(text, "/") ? take_count(text) : std::nullopt;
  if (!step || !total || !take(text, " [") || text.find(']') == text.npos) return std::nullopt;
  return Drawing{*step, *total, take_until(text, "]").find("<?") == text.npos};
}

std::optional<TrainerLog> parse_log(std::string_view text) {
  if (!text.starts_with("{'") || !text.ends_with('}')) return std::nullopt;
  text = text.substr(1, text.size() - 2);
  TrainerLog log;
  log.values = parse_values(text, {", ", ": "});
  log.is_summary = find_value(log.values, "train_runtime").has_value();

  take_until(text, "'epoch': ");
  std::string_view epoch = take_until(text, ",");
  if (epoch == "0") return std::nullopt;  // An integer only before training has begun.
  // Newer releases quote four significant digits; older ones round to two decimals.
  const bool quoted = take(epoch, "'");
  const auto value = parse_number(take_until(epoch, "'"));
  if (!value || !std::isfinite(*value) || *value < 0) return std::nullopt;
  const double last_digit = quoted ? std::pow(10, std::floor(std::log10(*value)) - 3) : 0.01;
  log.epoch = {*value, last_digit * 0.501};
  return log;
}

/// Finds the Trainer's logs and the movements of its bar, and leaves matching them to the pairing.
class HuggingFace final : public Format {
 public:
  explicit HuggingFace(Context context)
      : resume_step_(context.resume_step), pairing_(std::move(context)) {}

  void read(const Line& line) override {
    if (is_nested(line)) return;
    if (const auto drawing = parse_drawing(line.text)) {
      read_drawing(*drawing, line.stream);
    } else if (line.ended_by == '\r' && !line.text.empty() &&
               line.text.find_first_not_of(' ') == std::string_view::npos) {
      wiped_ |= line.stream == bar_stream_;
    } else if (auto log = parse_log(line.text)) {
      log->lines_before = std::exchange(other_lines_, 0);
      pairing_.add(std::move(*log));
    } else {
      // Text that follows the wipe on the bar's own stream is what the wipe was for.
      if (line.stream == bar_stream_ && !line.text.empty()) wiped_ = false;
      if (line.stream == Stream::out && bar_stream_ != Stream::out) ++other_lines_;
    }
  }

  bool read_start(const Line& line) override {
    if (line.after_newline) return false;  // Only its end tells whether it is nested.
    const auto drawing = parse_drawing(line.text);
    if (drawing) read_drawing(*drawing, line.stream);
    return drawing.has_value();
  }

  void finish() override { pairing_.finish(); }

  [[nodiscard]] Counting counting() const override {
    const bool has_steps = pairing_.found_training_bar();
    return {.absolute = has_steps, .reports_last_step = has_steps, .averaged = true};
  }

 private:
  /// An evaluation during training draws its bar one line down, then moves back up.
  static bool is_nested(const Line& line) { return line.after_newline && line.moves_up; }

  void read_drawing(const Drawing& drawing, Stream stream) {
    const bool redrawn = std::exchange(wiped_, false);
    const bool continues = drawing.total == shown_.total && drawing.step >= shown_.step;
    if (!continues) {
      if (drawing.has_rate) return;
      ++bar_;
      bar_stream_ = stream;
    }
    shown_ = drawing;
    // A resumed bar shows 0 until its first step.
    const std::int64_t step = drawing.step == 0 ? resume_step_ : drawing.step;
    if (redrawn && continues && step > 0) pairing_.add(Redraw{bar_, step});
    pairing_.move_bar(bar_, drawing.step);
  }

  std::int64_t resume_step_;
  TrainerPairing pairing_;
  std::int64_t bar_ = 0;
  Stream bar_stream_ = Stream::err;
  Drawing shown_;
  bool wiped_ = false;
  std::size_t other_lines_ = 0;
};

}  // namespace

std::unique_ptr<Format> make_huggingface(Context context) {
  return std::make_unique<HuggingFace>(std::move(context));
}

}  // namespace tpu_run::metrics
