#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>

#include "tpu_run/launch/metrics/fields.hpp"
#include "tpu_run/launch/metrics/format.hpp"

namespace tpu_run::metrics {

/// A fraction of epochs as printed: the true one is within `rounding` of `value`.
struct Epoch {
  double value = 0;
  double rounding = 0;
};

/// A dict printed by the Hugging Face Trainer. It has no step.
struct TrainerLog {
  Values values;
  Epoch epoch;
  std::size_t lines_before = 0;  ///< Other lines on stdout since the previous log.
  bool is_summary = false;       ///< The one that ends training.
};

/// A bar was wiped and drawn again at `step`, which `tqdm.write` does around whatever it prints.
struct Redraw {
  std::int64_t bar = 0;
  std::int64_t step = 0;
};

/// Gives each log its step. The two come through different pipes, so time says nothing, but order
/// does: the nth log caused the nth redraw. The exception is a script that calls `tqdm.write` too.
/// Each such call leaves another line on stdout, and where there are such lines the log's epoch
/// picks the redraw, steps being proportional to epochs.
class TrainerPairing {
 public:
  explicit TrainerPairing(Context context) : context_(std::move(context)) {}

  void add(TrainerLog log);
  void add(Redraw redraw);
  /// Bars are numbered as they appear. None is reported until a log shows it to be the Trainer's.
  void move_bar(std::int64_t bar, std::int64_t step);
  void finish();

  [[nodiscard]] bool found_training_bar() const { return anchor_.has_value(); }

 private:
  /// A log and a redraw known to belong together.
  struct Anchor {
    Epoch epoch;
    Redraw redraw;

    /// Whether `step` is before (-1), at (0) or after (1) the epoch `other`, rounding allowed for.
    [[nodiscard]] int place(std::int64_t step, Epoch other) const;
  };

  void pair_waiting();
  [[nodiscard]] std::optional<Anchor> find_anchor() const;
  [[nodiscard]] std::optional<Anchor> anchor_by_lockstep() const;
  /// Returns false if it needs a redraw that has not arrived.
  bool settle_oldest_log();
  void count_oldest_log();

  Context context_;
  std::deque<TrainerLog> logs_;
  std::deque<Redraw> redraws_;
  std::optional<Anchor> anchor_;
  std::int64_t latest_bar_ = 0;
  std::int64_t latest_bar_step_ = 0;
  std::int64_t reported_step_ = 0;
  std::int64_t counted_logs_ = 0;
  bool saw_summary_ = false;
  bool trained_again_ = false;
  bool script_writes_too_ = false;
  bool lost_order_ = false;
  bool finished_ = false;
};

}  // namespace tpu_run::metrics
