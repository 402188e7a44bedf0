#include "tpu_run/launch/metrics/fields.hpp"
#include "tpu_run/launch/metrics/format.hpp"

namespace tpu_run::metrics {
namespace {

/// Reads `completed step: 4, seconds: 0.250, loss: 6.500`. MaxText numbers its steps, and the
/// checkpoints saved after them, from 0.
class MaxText final : public Format {
 public:
  explicit MaxText(Context context) : context_(std::move(context)) {}

  void read(const Line& line) override {
    std::string_view text = line.text;
    take_until(text, "completed ");
    take(text, "profiler activation/deactivation ");
    if (!take(text, "step: ")) return;
    const auto index = take_count(text);
    // Every process prints the same figures, so only the first copy of a step is news.
    if (!index || !take(text, ", ") || *index < updates_) return;
    updates_ = *index + 1;
    context_.report({updates_, parse_values(text, {", ", ": "})});
  }

  [[nodiscard]] Counting counting() const override {
    return {.absolute = true, .reports_last_step = true, .checkpoint_offset = 1};
  }

 private:
  Context context_;
  std::int64_t updates_ = 0;
};

}  // namespace

std::unique_ptr<Format> make_maxtext(Context context) {
  return std::make_unique<MaxText>(std::move(context));
}

}  // namespace tpu_run::metrics
