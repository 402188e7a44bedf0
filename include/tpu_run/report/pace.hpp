#pragma once

#include <optional>
#include <vector>

#include "tpu_run/dossier/event.hpp"
#include "tpu_run/report/metrics.hpp"

namespace tpu_run::report {

/// What the times of one attempt's events say of its speed.
class Pace {
 public:
  void add(const Event& event);

  /// Unix times.
  [[nodiscard]] std::optional<double> first_step_at() const;
  [[nodiscard]] std::optional<double> last_step_at() const;
  /// When the job last said, before its first step, that it was about to begin.
  [[nodiscard]] std::optional<double> began_at() const { return began_at_; }
  /// The steps that had been reported by first_step_at(), and by last_step_at().
  [[nodiscard]] double first_step() const;
  [[nodiscard]] double last_step() const;

  /// The steps whose time is known: those after the first report, which includes compiling.
  [[nodiscard]] double timed_steps() const { return last_step() - first_step(); }
  /// How much longer the stretches with a save took than their steps explain.
  [[nodiscard]] double saving_between_steps_s() const;
  [[nodiscard]] double saving_at_end_s() const;
  /// Without saving; nothing with no timed steps.
  [[nodiscard]] std::optional<double> step_s() const;
  /// Steps a second, over windows long enough to hide how events are batched.
  [[nodiscard]] Series rates() const;

 private:
  /// Events are timed as they are read, so a batch of steps shares one time.
  struct Tick {
    double time = 0;
    double step = 0;
    bool after_save = false;
  };

  std::vector<Tick> ticks_;
  std::optional<double> began_at_;
  /// A save since the last tick.
  std::optional<double> saved_at_;
  /// From each tick to the save that followed it.
  double until_saves_s_ = 0;
};

}  // namespace tpu_run::report
