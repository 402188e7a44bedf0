#include <algorithm>

#include "tpu_run/launch/metrics/fields.hpp"
#include "tpu_run/launch/metrics/format.hpp"

namespace tpu_run::metrics {
namespace {

/// One drawing of `12/40 ━━━ 1s 9ms/step - loss: 0.5`, or the line that `verbose=2` prints.
struct Drawing {
  std::int64_t batch = 0;
  std::optional<std::int64_t> batches;  ///< Unknown until a generator has been through once.
  std::string_view rest;
};

std::optional<Drawing> parse_drawing(std::string_view text) {
  skip_spaces(text);
  const auto batch = take_count(text);
  if (!batch || !take(text, "/")) return std::nullopt;
  const auto batches = take_count(text);
  if ((!batches && !take(text, "Unknown")) || !take(text, " ")) return std::nullopt;
  if (text.find("s/step") == text.npos && text.find("ETA: ") == text.npos) return std::nullopt;
  return Drawing{*batch, batches, text};
}

std::optional<std::int64_t> parse_epoch_heading(std::string_view text) {
  if (!take(text, "Epoch ")) return std::nullopt;
  const auto epoch = take_count(text);
  return take(text, "/") && parse_count(text) ? epoch : std::nullopt;
}

/// `evaluate` draws the same bar as `fit`, loss and all. The training bar is the first with a loss
/// after `Epoch 2/5`. A drawing is read once it has ended, since `5.4321` may yet gain `e-04`.
class Keras final : public Format {
 public:
  explicit Keras(Context context) : context_(std::move(context)) {}

  void read(const Line& line) override {
    if (const auto epoch = parse_epoch_heading(line.text)) {
      announced_epoch_ = epoch;
    } else if (const auto drawing = parse_drawing(line.text)) {
      read_drawing(*drawing, line);
    }
  }

  [[nodiscard]] Counting counting() const override {
    return {.absolute = absolute_, .reports_last_step = absolute_, .averaged = true};
  }

 private:
  void read_drawing(const Drawing& drawing, const Line& line) {
    Values values = parse_values(drawing.rest, {" - ", ": "});
    const bool has_loss = find_value(values, kLoss).has_value();
    // A bar erases its last drawing with backspaces, so one without them is a new bar.
    if (!line.after_backspace) in_other_bar_ = !(has_loss && announced_epoch_);
    // A fit of one epoch has no heading; only its validation results tell it from `evaluate`.
    if (!epoch_ && !announced_epoch_ && find_value(values, "val_loss")) {
      announced_epoch_ = 1;
      in_other_bar_ = false;
    }
    if (in_other_bar_) {
      in_other_bar_ = drawing.batch != drawing.batches || line.ended_by == '\b';
      return;
    }
    if (!has_loss) return;
    if (announced_epoch_) begin_epoch(drawing);
    if (!epoch_ || drawing.batch < batch_ || (batches_ && drawing.batches != batches_)) return;

    values.emplace_back("epoch", static_cast<double>(*epoch_));
    if (drawing.batch == batch_ && values == values_) return;
    batch_ = drawing.batch;
    values_ = values;
    context_.report({earlier_updates_ + batch_, std::move(values)});
  }

  void begin_epoch(const Drawing& first) {
    if (epoch_) {
      earlier_updates_ = std::min(earlier_updates_ + batch_, kMaxCount);
    } else {
      // `initial_epoch` skips whole epochs. A script that only reloads its weights starts at 1.
      const std::int64_t skipped = *announced_epoch_ - 1;
      const std::int64_t length = first.batches.value_or(0);
      const bool known = skipped == 0 || (length > 0 && skipped <= kMaxCount / length);
      absolute_ = known && skipped * length >= context_.resume_step;
      earlier_updates_ = absolute_ ? skipped * length : context_.resume_step;
    }
    epoch_ = std::exchange(announced_epoch_, std::nullopt);
    batches_ = first.batches;
    batch_ = 0;
  }

  Context context_;
  std::optional<std::int64_t> announced_epoch_;  ///< Its bar has not appeared yet.
  std::optional<std::int64_t> epoch_;
  std::optional<std::int64_t> batches_;
  std::int64_t batch_ = 0;
  std::int64_t earlier_updates_ = 0;
  Values values_;
  bool in_other_bar_ = false;
  bool absolute_ = false;
};

}  // namespace

std::unique_ptr<Format> make_keras(Context context) {
  return std::make_unique<Keras>(std::move(context));
}

}  // namespace tpu_run::metrics
