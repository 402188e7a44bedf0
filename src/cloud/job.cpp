#include "tpu_run/cloud/job.hpp"

#include <atomic>
#include <future>

#include "tpu_run/cloud/acquire.hpp"
#include "tpu_run/cloud/meter.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run::cloud {
namespace {

using Phase = Observation::Phase;

constexpr double kLookEveryS = 45;
constexpr double kLookWhileCutOffS = 2;
constexpr double kLongestFetchS = 900;

/// Tells a lost connection, which is worth waiting out, from a lost machine.
class Lookout {
 public:
  explicit Lookout(Rental& rental) : rental_(rental) {}
  Lookout(const Lookout&) = delete;
  Lookout& operator=(const Lookout&) = delete;
  ~Lookout() { leaving_ = true; }

  /// Never waits.
  bool is_machine_lost(bool connected) {
    if (look_.valid() && look_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
      const auto seen = look_.get();
      record_observation(rental_.ledger.leases.back(), seen);
      const bool may_live = seen.phase == Phase::unknown || seen.phase == Phase::starting ||
                            seen.phase == Phase::ready;
      loss_ = may_live ? "" : seen.is_ours ? seen.state : "gone";
      if (seen.is_billing && !seen.machines.empty() &&
          std::ssize(seen.machines) < rental_.ledger.hosts)
        loss_ = "short of a host";
      looked_at_ = monotonic_s();
    }
    if (!look_.valid() &&
        monotonic_s() - looked_at_ > (connected ? kLookEveryS : kLookWhileCutOffS)) {
      look_ = std::async(std::launch::async, [this, ledger = rental_.ledger] {
        return route_named(ledger.route)
            .observe(rental_.gcloud, ledger, ledger.leases.back(),
                     {.give_up = [this] { return leaving_.load(); }});
      });
    }
    return !loss_.empty();
  }

  /// The machine's state, once it is lost.
  [[nodiscard]] const std::string& loss() const { return loss_; }

 private:
  Rental& rental_;
  std::string loss_;
  double looked_at_ = monotonic_s();
  std::atomic<bool> leaving_ = false;
  std::future<Observation> look_;
};

/// Nothing if the watch, a Ctrl-C, or hosts that are out of reach for `patience_s` end the tries.
std::optional<Outcome> bring_home(Rental& rental, const Watch& watch, double patience_s,
                                  Interrupts& interrupts) {
  const double deadline = monotonic_s() + patience_s;
  const auto is_told_to_stop = interrupts.limits().give_up;
  Meter meter(rental.ledger);
  do {
    try {
      meter.erase();
      return stop_remote(rental.ledger.run_dir, watch);
    } catch (const StillAway& away) {
      interrupts.add(away.signal);
      meter.show(fmt::format("{}; trying again, and Ctrl-C deletes it unsaved", away.what()));
    }
    if (!is_told_to_stop()) interrupts.pause(1);
  } while (!is_told_to_stop() && !watch.should_give_up(false) && monotonic_s() < deadline);
  return std::nullopt;
}

}  // namespace

Placement placement_on(std::vector<Host> hosts) {
  return {.hosts = std::move(hosts), .kept_here = {kCloudFolder}, .lasting = false};
}

double closing_time_s(double lifetime_s, double grace_s) {
  return grace_s + std::clamp(lifetime_s / 10, 5.0, kLongestFetchS);
}

Outcome run_job(Rental& rental, const LaunchRequest& request, const Placement& placement,
                double grace_s, Interrupts& interrupts) {
  const auto& lease = rental.ledger.leases.back();
  const double stop_at = lease.ends_at - closing_time_s(rental.ledger.lifetime_s, grace_s);
  if (unix_time_s() > stop_at)
    throw Error("the lifetime was used up before the job could start",
                "raise cloud.lifetime or cloud.max_cost");
  Lookout lookout(rental);
  // By the wall clock, which goes on while a laptop sleeps, as the bill does.
  Watch watch;
  watch.should_give_up = [&](bool connected) {
    return lookout.is_machine_lost(connected) || unix_time_s() > lease.ends_at;
  };
  watch.opened = [&](const Plan& plan) {
    log_info(fmt::format("running {} on {}, with {} left", plan.secrets.mask(plan.config.name),
                         plan.config.platform, human_duration(stop_at - unix_time_s())));
  };
  watch.should_stop = [stop_at, due = false]() mutable {
    if (!due && unix_time_s() > stop_at) {
      due = true;
      log_warning(
          "the lifetime is nearly over: stopping the job, so that it can save and come home");
    }
    return due;
  };
  try {
    auto outcome = launch_remote(request, placement, watch);
    interrupts.add(outcome.signal);
    return outcome;
  } catch (const StillAway& away) {
    interrupts.add(away.signal);
    // The machine has the only copy, so it is worth the rest of the lifetime, unless we are to
    // stop.
    const double patience_s = away.signal ? rental.ledger.patience_s : rental.ledger.lifetime_s;
    if (!watch.should_give_up(false)) {
      if (auto outcome = bring_home(rental, watch, patience_s, interrupts)) return *outcome;
    }
    throw Error(
        lookout.loss().empty()
            ? fmt::format("the job could not be brought home: {}", away.what())
            : fmt::format("{} was lost while it had the job: it is {}", lease.name, lookout.loss()),
        "the dossier holds all that had come home");
  }
}

void rescue_job(Rental& rental, Interrupts& interrupts) {
  if (rental.ledger.run_dir.empty() || !rental.ledger.may_have_machines() ||
      !is_away(rental.ledger.run_dir))
    return;
  log_info("stopping the job, and bringing its evidence home");
  Lookout lookout(rental);
  const Watch watch{
      .should_give_up = [&](bool connected) { return lookout.is_machine_lost(connected); },
      .shows_output = false};
  bring_home(rental, watch, rental.ledger.patience_s, interrupts);
}

}  // namespace tpu_run::cloud
