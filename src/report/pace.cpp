#include "tpu_run/report/pace.hpp"

#include <algorithm>

namespace tpu_run::report {

constexpr double kShortestWindowS = 0.02;
constexpr double kMostWindows = 120;

void Pace::add(const Event& event) {
  using Kind = Event::Kind;
  if (!event.time) return;
  const bool is_opening =
      event.kind == Kind::started || event.kind == Kind::restored || event.kind == Kind::ready;
  if (is_opening && ticks_.empty()) began_at_ = event.time;
  if (event.kind == Kind::checkpoint && !ticks_.empty()) saved_at_ = event.time;
  if (event.kind != Kind::progress) return;
  const auto step = static_cast<double>(event.step.value_or(0));
  if (!ticks_.empty() && step <= ticks_.back().step) return;
  if (!ticks_.empty() && *event.time <= ticks_.back().time) {
    ticks_.back().step = step;
    return;
  }
  until_saves_s_ += saving_at_end_s();
  ticks_.push_back({*event.time, step, std::exchange(saved_at_, {}).has_value()});
}

std::optional<double> Pace::first_step_at() const {
  return ticks_.empty() ? std::nullopt : std::optional(ticks_.front().time);
}

std::optional<double> Pace::last_step_at() const {
  return ticks_.empty() ? std::nullopt : std::optional(ticks_.back().time);
}

double Pace::first_step() const { return ticks_.empty() ? 0 : ticks_.front().step; }

double Pace::last_step() const { return ticks_.empty() ? 0 : ticks_.back().step; }

double Pace::saving_between_steps_s() const {
  if (ticks_.empty()) return 0;
  double seconds = 0;
  double steps = 0;
  for (std::size_t i = 1; i < ticks_.size(); ++i) {
    if (!ticks_[i].after_save) continue;
    seconds += ticks_[i].time - ticks_[i - 1].time;
    steps += ticks_[i].step - ticks_[i - 1].step;
  }
  // With a save in every stretch, there are no plain steps to compare with.
  if (steps >= timed_steps()) return std::min(until_saves_s_, seconds);
  const double plain_s = ticks_.back().time - ticks_.front().time - seconds;
  return std::max(seconds - steps * plain_s / (timed_steps() - steps), 0.0);
}

double Pace::saving_at_end_s() const {
  return saved_at_ ? std::max(*saved_at_ - ticks_.back().time, 0.0) : 0;
}

std::optional<double> Pace::step_s() const {
  if (timed_steps() <= 0) return std::nullopt;
  return (ticks_.back().time - ticks_.front().time - saving_between_steps_s()) / timed_steps();
}

Series Pace::rates() const {
  Series rates;
  if (ticks_.empty()) return rates;
  auto from = ticks_.front();
  const double window_s =
      std::max((ticks_.back().time - from.time) / kMostWindows, kShortestWindowS);
  for (const auto& tick : ticks_) {
    if (tick.time - from.time < window_s) continue;
    rates.push_back({tick.step, (tick.step - from.step) / (tick.time - from.time)});
    from = tick;
  }
  return rates;
}

}  // namespace tpu_run::report
