#include <algorithm>

#include "tpu_run/launch/metrics/fields.hpp"
#include "tpu_run/launch/metrics/format.hpp"

namespace tpu_run::metrics {
namespace {

bool is_evaluation(std::string_view name) {
  return name.starts_with("eval") || name.starts_with("test") || name.starts_with("valid") ||
         name.starts_with("val_") || name.starts_with("val/");
}

/// The message of a line that may start with absl's prefix or the `logging` module's.
std::string_view without_log_prefix(std::string_view text) {
  if (take(text, "INFO:absl:") || !text.starts_with('I')) return text;
  take_until(text, "] ");
  return text;
}

void name_the_loss(Values& values) {
  rename_value(values, "train_loss", kLoss);
  rename_value(values, "train/loss", kLoss);
}

/// Reads CLU's `[200] train_loss=0.5, steps_per_second=4`, or, from scripts that print no steps,
/// `epoch: 2, train_loss: 0.5`.
class Flax final : public Format {
 public:
  explicit Flax(Context context) : context_(std::move(context)) {}

  void read(const Line& line) override {
    std::string_view text = without_log_prefix(line.text);
    if (take(text, "[")) {
      read_scalars(text);
    } else if (!step_ && (text.starts_with("epoch:") || take(text, "train "))) {
      read_epoch(text);
    }
  }

  [[nodiscard]] Counting counting() const override {
    return {.absolute = step_.has_value(), .averaged = true};
  }

 private:
  void read_scalars(std::string_view text) {
    const auto step = take_count(text);
    if (!step || !take(text, "] ")) return;
    const std::string collection(take(text, "collection=") ? take_until(text, " ") : "train");
    Values values = parse_values(text, {", ", "="});
    if (values.empty()) return;
    if (collection != "train") {
      if (!is_name(collection)) return;
      for (auto& value : values) value.first = collection + "_" + value.first;
    }
    name_the_loss(values);

    const bool evaluation =
        !find_value(values, kLoss) &&
        std::ranges::any_of(values, [](const auto& value) { return is_evaluation(value.first); });
    if (evaluation) {
      if (step != step_) return;  // Only training moves the position.
    } else {
      // Facts about the model are written at step 0, even after a resume.
      if (*step == 0 && !find_value(values, kLoss)) return;
      step_ = step;
    }
    context_.report({*step, std::move(values)});
  }

  void read_epoch(std::string_view text) {
    Values values = parse_values(text, {", ", ":"});
    name_the_loss(values);
    const auto epoch = find_value(values, "epoch");
    // Scripts often both log and print this line.
    if (!epoch || (epoch_ && *epoch <= *epoch_) || !find_value(values, kLoss)) return;
    epoch_ = epoch;
    context_.report({context_.resume_step + ++epochs_, std::move(values)});
  }

  Context context_;
  std::optional<std::int64_t> step_;
  std::optional<double> epoch_;
  std::int64_t epochs_ = 0;
};

}  // namespace

std::unique_ptr<Format> make_flax(Context context) {
  return std::make_unique<Flax>(std::move(context));
}

}  // namespace tpu_run::metrics
