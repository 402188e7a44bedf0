#include "tpu_run/report/spending.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tpu_run::report {
namespace {

// An attempt is timed by its host's clock, and a lease by the laptop's.
constexpr double kClockSkewS = 5;

/// A lease that gave no machine was waited for until it was given up.
double waited_s(const Lease& lease, double now) {
  if (lease.paid_from) return std::max(*lease.paid_from - lease.requested_at, 0.0);
  if (lease.resources.empty()) return 0;
  const auto& owner = lease.resources.front();
  const double until =
      owner.delete_requested_at.value_or(owner.absent_at.value_or(std::min(now, lease.ends_at)));
  return std::max(until - lease.requested_at, 0.0);
}

void add_lease(Spending& spending, const Lease& lease, std::vector<const Attempt*>& unplaced,
               double now) {
  spending.seconds[Phase::waiting] += waited_s(lease, now);
  if (!lease.paid_from) return;
  const double paid_s = lease.paid_s(now);
  ByPhase inside;
  std::optional<double> first_opened;
  std::erase_if(unplaced, [&](const Attempt* attempt) {
    const double after = attempt->run.opened_at - *lease.paid_from;
    if (after < -kClockSkewS || after > paid_s || attempt->run.cause == "no_job") return false;
    inside.add(seconds_of(*attempt));
    first_opened = first_opened.value_or(after);
    return true;
  });
  const double rest_s = std::max(paid_s - inside.total(), 0.0);
  ByPhase outside;
  outside[Phase::setup] = std::clamp(first_opened.value_or(0), 0.0, rest_s);
  outside[Phase::idle] = rest_s - outside[Phase::setup];
  spending.seconds.add(outside);
  if (first_opened) {
    spending.outside_attempts.add(outside);
    ++spending.machines_used;
  }
  if (!lease.price_per_hour) spending.dollars.reset();
  if (!spending.dollars || paid_s <= 0) return;
  inside.add(outside);
  spending.dollars->add(inside, *lease.price_per_hour / 3600 * paid_s / inside.total());
}

}  // namespace

double ByPhase::total() const { return std::accumulate(amounts.begin(), amounts.end(), 0.0); }

void ByPhase::add(const ByPhase& other, double factor) {
  for (std::size_t i = 0; i < amounts.size(); ++i) amounts.at(i) += other.amounts.at(i) * factor;
}

ByPhase seconds_of(const Attempt& attempt) {
  const auto& pace = attempt.pace;
  ByPhase seconds;
  double left = attempt.wall_s();
  const auto spend = [&](Phase phase, double amount) {
    const double spent = std::isfinite(amount) ? std::clamp(amount, 0.0, left) : 0;
    seconds[phase] += spent;
    left -= spent;
  };
  const auto first_at = pace.first_step_at();
  if (!first_at) {
    spend(Phase::compile, attempt.tally.compile_warmup_s.value_or(0));
    spend(Phase::unreported, left);
    return seconds;
  }
  const double lead_s = std::max(*first_at - attempt.run.opened_at, 0.0);
  const double since_began_s = pace.began_at() ? *first_at - *pace.began_at() : lead_s;
  const auto start = static_cast<double>(attempt.run.resume_step);
  const double first_steps_s =
      std::max(std::min(pace.step_s().value_or(lead_s) * (pace.first_step() - start),
                        pace.step_s() || pace.began_at() ? since_began_s : 0),
               0.0);
  // A job that does not time its compiling shows it as a slow first step.
  const double compile_s =
      attempt.tally.compile_warmup_s.value_or(pace.began_at() ? since_began_s - first_steps_s : 0);
  spend(Phase::compile, std::min(compile_s, lead_s - first_steps_s));
  spend(Phase::setup, lead_s - first_steps_s - seconds[Phase::compile]);
  const double training_s = first_steps_s + pace.step_s().value_or(0) * pace.timed_steps();
  const double redone_steps = pace.last_step() - attempt.lasted_until;
  const double redone_share =
      std::clamp(redone_steps / std::max(pace.last_step() - start, 1.0), 0.0, 1.0);
  spend(Phase::training, training_s * (1 - redone_share));
  spend(Phase::redone, training_s * redone_share);
  spend(Phase::saving, pace.saving_between_steps_s() + pace.saving_at_end_s());
  spend(Phase::idle, left);
  return seconds;
}

Spending spending_of(const Story& story, double now) {
  Spending spending;
  std::vector<const Attempt*> unplaced;
  for (const auto& attempt : story.attempts) {
    spending.seconds.add(seconds_of(attempt));
    unplaced.push_back(&attempt);
  }
  if (!story.rental) return spending;
  spending.dollars.emplace();
  for (const auto& lease : story.rental->leases) add_lease(spending, lease, unplaced, now);
  return spending;
}

}  // namespace tpu_run::report
