#include "tpu_run/cloud/job.hpp"

#include "tpu_run/cloud/access.hpp"
#include "tpu_run/cloud/closing.hpp"
#include "tpu_run/cloud/guard.hpp"
#include "tpu_run/cloud/lookout.hpp"
#include "tpu_run/cloud/meter.hpp"
#include "tpu_run/launch/source/freeze.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/remote/whereabouts.hpp"

namespace tpu_run::cloud {
namespace {

constexpr double kLongestFetchS = 900;

double fetch_time_s(double lifetime_s) { return std::clamp(lifetime_s / 10, 5.0, kLongestFetchS); }

/// Time for a controller that is there to take the last of the mirror, or to retry a slice.
double linger_s(const Ledger& ledger) { return ledger.patience_s / 10 + ledger.keep_s.value_or(0); }

/// Nothing if the watch, a Ctrl-C, or hosts that are out of reach for `patience_s` end the tries.
std::optional<Outcome> bring_home(const Ledger& ledger, const fs::path& root, const Watch& watch,
                                  double patience_s, Interrupts& interrupts) {
  const double deadline = monotonic_s() + patience_s;
  // Only the user's own hand may give up the only copy. `cloud down` sends TERM.
  const auto is_told_to_stop = [&, typed = interrupts.count_typed()] {
    return interrupts.count_typed() > typed;
  };
  Meter meter(ledger);
  for (bool was_signalled = false;
       !is_told_to_stop() && (was_signalled || monotonic_s() < deadline);) {
    try {
      meter.erase();
      return stop_remote(root, watch);
    } catch (const std::exception& exception) {
      const auto* away = dynamic_cast<const StillAway*>(&exception);
      was_signalled = away != nullptr && away->signal;
      if (was_signalled) interrupts.add(away->signal);
      if (watch.should_give_up(false)) break;
      meter.show(fmt::format("{}; trying again, and Ctrl-C deletes it unsaved",
                             as_error(exception).what()));
    }
    if (!is_told_to_stop() && !was_signalled) interrupts.pause(1);
  }
  return std::nullopt;
}

/// With no bucket, the hosts that remain of a slice have the only copy of their part.
void save_survivors(const fs::path& root, double grace_s, const Ledger& ledger) {
  try {
    stop_remote(root,
                {.deadline = monotonic_s() + grace_s + ledger.patience_s, .shows_output = false});
  } catch (const Error&) {
    return;  // The lost host is bound to fail it.
  }
}

class Sitter {
 public:
  Sitter(Rental& rental, const Stint& stint, Interrupts& interrupts)
      : rental_(rental),
        lease_(rental.ledger.leases.back()),
        stint_(stint),
        root_(stint.ledger.run_dir),
        interrupts_(interrupts),
        lookout_(rental.gcloud, rental.ledger),
        stop_at_(lease_.ends_at - closing_time_s(lease_.lifetime_s, stint.grace_s)) {
    // By the wall clock, which goes on while a laptop sleeps, as the bill does.
    watch_.should_give_up = [this](bool connected) {
      return lookout_.is_machine_lost(connected) || unix_time_s() > lease_.ends_at;
    };
    watch_.should_stop = [this] { return is_time_to_stop() || interrupts_.has_any(); };
    watch_.opened = [this](const Plan& plan) { announce(plan); };
    if (stint.depot != nullptr) watch_.slice_opened = [this] { tell_bucket(Depot::With::slice); };
  }

  StintEnd run(Logins logins) {
    if (stint_.request && unix_time_s() > stop_at_)
      throw Error("the lifetime was used up before the job could start",
                  "raise cloud.lifetime or cloud.max_cost");
    try {
      if (!stint_.request) stint_.started();
      return judge(stint_.request
                       ? launch_remote(*stint_.request, placement(), watch_, std::move(logins))
                       : follow_remote(root_, watch_));
    } catch (const std::exception& exception) {
      const auto* away = dynamic_cast<const StillAway*>(&exception);
      if (away != nullptr) interrupts_.add(away->signal);
      if (is_away(root_)) return go_after_it(as_error(exception));
      if (auto loss = look_once(); !loss.empty()) return {std::nullopt, std::move(loss)};
      throw;
    }
  }

 private:
  [[nodiscard]] Placement placement() const {
    const auto& ledger = rental_.ledger;
    auto placement = placement_on(hosts_of(ledger), stint_.ledger.address);
    auto& tenancy = placement.tenancy.value();
    tenancy.patience_s = std::min(ledger.patience_s, fetch_time_s(lease_.lifetime_s) / 2);
    if (ledger.is_borrowed) return placement;
    tenancy.guard_folder = guard_folder(lease_);
    tenancy.closing_s = lease_.ends_at - stop_at_;
    if (!stint_.is_open_ended) tenancy.linger_s = linger_s(ledger);
    tenancy.lease = lease_.name;
    tenancy.paid_from = lease_.paid_from.value_or(lease_.requested_at);
    return placement;
  }

  bool is_time_to_stop() {
    if (unix_time_s() > stop_at_ && !std::exchange(is_due_, true))
      log_warning(
          "the lifetime is nearly over: stopping the job, so that it can save and come home");
    return is_due_;
  }

  void announce(const Plan& plan) {
    log_info(fmt::format(
        "{} {} on {}{}",
        plan.restored() != nullptr ? fmt::format("resuming from step {}:", plan.resume_step())
                                   : "running",
        plan.secrets.mask(plan.config.name), plan.config.platform,
        rental_.ledger.is_borrowed
            ? ""
            : fmt::format(", with {} left", human_duration(stop_at_ - unix_time_s()))));
    stint_.started();
  }

  /// A job that is ready to start is not held up by a bucket that fails.
  void tell_bucket(Depot::With files) const {
    try {
      stint_.depot->write(stint_.ledger, files);
    } catch (const Superseded&) {
      throw;
    } catch (const Error& error) {
      log_warning(fmt::format("only this machine can resume this attempt: {}", error.what()));
    }
  }

  std::string look_once() {
    return interrupts_.count() > 0
               ? ""
               : ask_for_loss(rental_.gcloud, rental_.ledger, interrupts_.limits());
  }

  StintEnd judge(Outcome outcome) {
    interrupts_.add(outcome.signal);
    lease_.billing_at = unix_time_s();
    const bool was_asked = interrupts_.count() > 0 || is_due_;
    const auto& run = outcome.run;
    // A shutdown during setup has no attempt to record it in.
    const bool was_stopped_early = run.cause == kStoppedEarly ||
                                   (run.cause == kHostNotStarted && run.status == Status::stopped);
    const bool was_shut_down =
        run.status == Status::preempted || (stint_.is_spot && !was_asked && was_stopped_early);
    const bool is_in_doubt = stint_.is_spot && !was_asked && run.status != Status::completed;
    auto loss = was_shut_down || is_in_doubt ? look_once() : "";
    // The API may not say so until the power is off.
    if (was_shut_down && loss.empty()) loss = "PREEMPTED";
    return {std::move(outcome), std::move(loss)};
  }

  /// The machine may have the only copy, so it is worth the rest of the lifetime, unless we are to
  /// stop.
  StintEnd go_after_it(const Error& why) {
    const auto& ledger = rental_.ledger;
    if (!watch_.should_give_up(false)) {
      const double patience_s = interrupts_.count() > 0 ? ledger.patience_s : lease_.lifetime_s;
      if (auto outcome = bring_home(ledger, root_, watch_, patience_s, interrupts_))
        return judge(std::move(*outcome));
    }
    if (!lookout_.loss().empty()) {
      if (stint_.depot == nullptr && ledger.hosts > 1)
        save_survivors(root_, stint_.grace_s, ledger);
      return {std::nullopt, lookout_.loss()};
    }
    if (stint_.depot != nullptr && unix_time_s() > lease_.ends_at) return {std::nullopt, kGone};
    throw Error(fmt::format("the job could not be brought home: {}", why.what()),
                "the dossier holds all that had come home");
  }

  Rental& rental_;
  Lease& lease_;
  const Stint& stint_;
  fs::path root_;
  Interrupts& interrupts_;
  Lookout lookout_;
  double stop_at_;
  bool is_due_ = false;
  Watch watch_;
};

}  // namespace

Placement placement_on(std::vector<Host> hosts, const std::string& address) {
  return {.hosts = std::move(hosts),
          .kept_here = {kCloudFolder},
          .lasting = false,
          .tenancy = Tenancy{.bucket = address}};
}

std::vector<Host> stand_ins(const Order& order) {
  std::vector<Host> hosts;
  while (std::ssize(hosts) < order.accelerator.hosts)
    hosts.push_back({fmt::format("rented-{}", hosts.size())});
  return hosts;
}

double closing_time_s(double lifetime_s, double grace_s) {
  return grace_s + fetch_time_s(lifetime_s);
}

LaunchRequest fix_request(const Plan& plan, const LaunchRequest& request, const fs::path& folder) {
  if (plan.source_folder.empty()) {
    freeze_source(plan.source, plan.secrets, folder);
  } else {
    fs::remove_all(folder / kSourceFolder);
    fs::copy(plan.source_folder, folder / kSourceFolder, fs::copy_options::recursive);
  }
  return {.sources = {.file = request.sources.file,
                      .flags = plan.config.values,
                      .flags_are_complete = true},
          .run_dir = plan.root,
          .resume = request.resume,
          .allow_change = request.allow_change,
          .recovery = request.recovery,
          .frozen = FrozenSource{folder / kSourceFolder, plan.git}};
}

StintEnd run_job(Rental& rental, const Stint& stint, Interrupts& interrupts, Logins logins) {
  return Sitter(rental, stint, interrupts).run(std::move(logins));
}

void start_countdown(Rental& rental) {
  auto& lease = rental.ledger.leases.back();
  lease.paid_until = unix_time_s() + linger_s(rental.ledger);
  const auto result =
      run_on_host(hosts_of(rental.ledger).front(), guard_release(lease, linger_s(rental.ledger)));
  if (!result.succeeded())
    throw Error("the guard could not be told when to end the rental: " + result.last_error_line(),
                "so it is not kept");
}

void rescue_job(Rental& rental, Interrupts& interrupts) {
  const auto& ledger = rental.ledger;
  if (!ledger.may_have_machines() && !ledger.is_borrowed) return;
  const fs::path root = ledger.guest_dir.empty() ? ledger.run_dir : ledger.guest_dir;
  if (ledger.has_job && ledger.address.empty() && !is_dossier(root))
    throw Error("the job's dossier is no longer where it was, so nothing more of it was saved",
                "next time, give `cloud down` the dossier's new path");
  if (root.empty() || !is_away(root)) return;
  if (!ledger.address.empty() && ticket_of(root).empty())
    return log_warning(
        "the rental's key is on another machine, so only what the bucket has is saved");
  log_info("stopping the job, and bringing its evidence home");
  Lookout lookout(rental.gcloud, rental.ledger);
  const Watch watch{
      .should_give_up = [&](bool connected) { return lookout.is_machine_lost(connected); },
      .shows_output = false};
  if (bring_home(ledger, root, watch, ledger.patience_s, interrupts) && !ledger.guest_dir.empty())
    seal_ledger(find_ledger(root));
}

}  // namespace tpu_run::cloud
