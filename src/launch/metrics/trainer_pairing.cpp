#include "tpu_run/launch/metrics/trainer_pairing.hpp"

#include <algorithm>
#include <cmath>

namespace tpu_run::metrics {
namespace {

constexpr std::size_t kMaxWaitingLogs = 2048;
constexpr std::size_t kMaxWaitingRedraws = 65536;
/// Logs that must keep pace with the redraws before other lines between them count as plain prints.
constexpr std::size_t kLockstepLogs = 8;

bool same_epoch(Epoch first, Epoch second) {
  return std::abs(first.value - second.value) <= first.rounding + second.rounding;
}

}  // namespace

int TrainerPairing::Anchor::place(std::int64_t step, Epoch other) const {
  const auto known = static_cast<double>(redraw.step);
  const auto asked = static_cast<double>(step);
  if (asked * (epoch.value + epoch.rounding) < known * (other.value - other.rounding)) return -1;
  return asked * (epoch.value - epoch.rounding) > known * (other.value + other.rounding) ? 1 : 0;
}

void TrainerPairing::add(TrainerLog log) {
  if (saw_summary_) {
    trained_again_ |= log.is_summary || find_value(log.values, kLoss).has_value();
    return;
  }
  saw_summary_ = log.is_summary;
  if (logs_.size() == kMaxWaitingLogs) count_oldest_log();
  logs_.push_back(std::move(log));
  pair_waiting();
}

void TrainerPairing::add(Redraw redraw) {
  if (anchor_ && redraw.bar != anchor_->redraw.bar) return;
  if (redraws_.size() == kMaxWaitingRedraws) {
    redraws_.pop_front();
    lost_order_ = true;
  }
  redraws_.push_back(redraw);
  pair_waiting();
}

void TrainerPairing::move_bar(std::int64_t bar, std::int64_t step) {
  latest_bar_ = bar;
  latest_bar_step_ = step;
  if (anchor_ && anchor_->redraw.bar == bar && step > reported_step_) {
    reported_step_ = step;
    context_.report({step, {}});
  }
}

void TrainerPairing::finish() {
  finished_ = true;
  pair_waiting();
  while (!logs_.empty()) count_oldest_log();
}

void TrainerPairing::pair_waiting() {
  if (logs_.empty() || redraws_.empty()) return;
  if (!anchor_) {
    anchor_ = find_anchor();
    if (!anchor_) return;
    std::erase_if(redraws_, [&](Redraw redraw) { return redraw.bar != anchor_->redraw.bar; });
  }
  while (!logs_.empty() && !redraws_.empty() && settle_oldest_log()) {
  }
  move_bar(latest_bar_, latest_bar_step_);
}

std::optional<TrainerPairing::Anchor> TrainerPairing::find_anchor() const {
  if (!lost_order_ && logs_.front().lines_before == 0) {
    return Anchor{logs_.front().epoch, redraws_.front()};
  }
  if (trained_again_) return std::nullopt;  // The latest bar is not the one these logs are from.
  if (finished_ && saw_summary_) return Anchor{logs_.back().epoch, redraws_.back()};
  return lost_order_ ? std::nullopt : anchor_by_lockstep();
}

std::optional<TrainerPairing::Anchor> TrainerPairing::anchor_by_lockstep() const {
  const auto first = std::ranges::lower_bound(redraws_, latest_bar_, {}, &Redraw::bar);
  const auto redraw_count = static_cast<std::size_t>(redraws_.end() - first);
  const auto nth = [&](std::size_t index) {
    return Anchor{logs_[index].epoch, first[static_cast<std::ptrdiff_t>(index)]};
  };
  const auto proportional = [](const Anchor& earlier, const Anchor& later) {
    return later.redraw.step > earlier.redraw.step &&
           earlier.place(later.redraw.step, later.epoch) == 0;
  };

  // Two logs with no line between them have no redraw between theirs.
  for (std::size_t index = 1; index < std::min({redraw_count, logs_.size(), kLockstepLogs});
       ++index) {
    if (logs_[index].lines_before == 0 && proportional(nth(index - 1), nth(index))) {
      return nth(index);
    }
  }
  if (redraw_count != logs_.size() || saw_summary_) return std::nullopt;
  if (finished_ || (redraw_count >= kLockstepLogs && proportional(nth(0), nth(redraw_count - 1)))) {
    return nth(0);
  }
  return std::nullopt;
}

bool TrainerPairing::settle_oldest_log() {
  TrainerLog& log = logs_.front();
  const auto place = [&](std::size_t index) {
    return anchor_->place(redraws_[index].step, log.epoch);
  };
  std::size_t index = 0;
  for (std::size_t lines = log.lines_before; place(index) < 0; ++index) {
    // Of two redraws at one step, the previous log may have taken the script's and left its own.
    if (!lost_order_ && redraws_[index].step != anchor_->redraw.step && lines-- == 0) break;
    if (index + 1 == redraws_.size()) {
      if (!finished_) return false;
      break;
    }
  }
  if (place(index) != 0) {
    // Epochs are not quite proportional under gradient accumulation, and jump when a stream of
    // data starts over. Order then decides, unless it is known to mislead.
    const bool printed_twice = place(0) > 0 && same_epoch(log.epoch, anchor_->epoch);
    if (printed_twice || script_writes_too_ || lost_order_) {
      const std::size_t lines = log.lines_before + (printed_twice ? 0 : 1);
      logs_.pop_front();
      if (!logs_.empty()) logs_.front().lines_before += lines;
      return true;
    }
    index = 0;
  }
  script_writes_too_ |= index > 0;
  anchor_ = Anchor{log.epoch, redraws_[index]};
  const std::int64_t step = anchor_->redraw.step;
  // The summary's figures describe this process, not a step.
  if (!log.is_summary) {
    context_.report({step, std::move(log.values)});
  } else if (step > reported_step_) {
    context_.report({step, {}});
  }
  reported_step_ = std::max(reported_step_, step);
  logs_.pop_front();
  redraws_.erase(redraws_.begin(), redraws_.begin() + static_cast<std::ptrdiff_t>(index) + 1);
  return true;
}

/// With `disable_tqdm` no step is ever printed, and all that can be done is to count the logs.
void TrainerPairing::count_oldest_log() {
  Values& values = logs_.front().values;
  if (!anchor_ && redraws_.empty() && find_value(values, kLoss)) {
    context_.report({context_.resume_step + ++counted_logs_, std::move(values)});
  }
  logs_.pop_front();
  lost_order_ = true;
}

}  // namespace tpu_run::metrics
