#include <algorithm>

#include "tpu_run/launch/metrics/fields.hpp"
#include "tpu_run/launch/metrics/format.hpp"

namespace tpu_run::metrics {
namespace {

constexpr std::string_view kMarker = "Training Device=";

/// Reads `| Training Device=xla:0/0 Epoch=1 Step=20 Loss=2.5 ... Time=10:00:00`. `Step` starts at 0
/// in each epoch, whose length is never printed, so the count is the fewest updates that fit.
class TorchXla final : public Format {
 public:
  explicit TorchXla(Context context) : context_(std::move(context)) {}

  void read(const Line& line) override {
    // Processes share a pipe and write the newline separately, so reports can share a line.
    std::string_view text = line.text;
    take_until(text, kMarker);
    while (!text.empty()) {
      std::string_view report = take_until(text, kMarker);
      read_report(take_until(report, " Time="));
    }
  }

  [[nodiscard]] Counting counting() const override { return {}; }

 private:
  void read_report(std::string_view text) {
    if (!is_first_rank(take_until(text, " "))) return;
    Values values = parse_values(text, {" ", "="});
    take_until(text, "Step=");
    const auto index = take_count(text);
    if (!index || !find_value(values, "Loss")) return;

    if (!last_index_) {
      earlier_updates_ = std::max<std::int64_t>(context_.resume_step - *index, 0);
    } else if (*index <= *last_index_) {
      earlier_updates_ = std::min(earlier_updates_ + *last_index_ + 1, kMaxCount);
    }
    last_index_ = index;
    std::erase_if(values, [](const auto& value) { return value.first == "Step"; });
    rename_value(values, "Epoch", "epoch");
    rename_value(values, "Loss", kLoss);
    rename_value(values, "Rate", "rate");
    rename_value(values, "GlobalRate", "global_rate");
    context_.report({earlier_updates_ + *index + 1, std::move(values)});
  }

  /// The rank follows a slash. Where there is none, the first device to report stands for all.
  bool is_first_rank(std::string_view device) {
    if (device.find('/') != std::string_view::npos) return device.ends_with("/0");
    if (device_.empty()) device_ = device;
    return device == device_;
  }

  Context context_;
  std::string device_;
  std::optional<std::int64_t> last_index_;
  std::int64_t earlier_updates_ = 0;
};

}  // namespace

std::unique_ptr<Format> make_torch_xla(Context context) {
  return std::make_unique<TorchXla>(std::move(context));
}

}  // namespace tpu_run::metrics
