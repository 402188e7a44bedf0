#include "tpu_run/cloud/lookout.hpp"

#include "tpu_run/os/clock.hpp"

namespace tpu_run::cloud {
namespace {

using Phase = Observation::Phase;

constexpr double kLookEveryS = 45;
constexpr double kLookInDoubtS = 1;

std::string loss_in(const Observation& seen, const Ledger& ledger) {
  const auto& lease = ledger.leases.back();
  const auto has_settled = [](const Resource& resource) {
    return resource.seen_at || unix_time_s() > resource.settles_at;
  };
  if (!lease.paid_from &&
      (seen.phase == Phase::waiting || seen.keeps_trying ||
       !std::all_of(lease.resources.begin(), lease.resources.end(), has_settled)))
    return "";
  if (seen.is_billing && lease.paid_from && !seen.machines.empty() &&
      std::ssize(seen.machines) < ledger.hosts)
    return "short of a host";
  if (seen.phase == Phase::unknown || seen.phase == Phase::starting || seen.phase == Phase::ready)
    return "";
  return seen.is_ours && seen.state != "DELETING" ? seen.state : kGone;
}

bool was_last_seen_billing(const Lease& lease) {
  return !lease.was_preempted && !lease.resources.empty() &&
         lease.billing_at >= lease.resources.front().seen_at;
}

}  // namespace

bool has_expired(const Lease& lease) {
  return was_last_seen_billing(lease) && unix_time_s() > lease.ends_at;
}

bool was_cut_short(const Lease& lease) {
  return was_last_seen_billing(lease) && lease.resources.front().delete_requested_at;
}

void record_observation(Lease& lease, const Observation& seen) {
  const double now = unix_time_s();
  if (seen.is_ours && !lease.resources.empty())
    lease.resources.front().seen_at = lease.resources.front().seen_by_us_at = now;
  if (!seen.is_billing) return;
  lease.paid_from = lease.paid_from.value_or(now);
  lease.billing_at = now;
}

std::string ask_for_loss(Gcloud& gcloud, Ledger& ledger, const CallLimits& limits) {
  const auto seen = route_named(ledger.route).observe(gcloud, ledger, ledger.leases.back(), limits);
  auto loss = loss_in(seen, ledger);
  record_observation(ledger.leases.back(), seen);
  return loss;
}

Lookout::Lookout(Gcloud& gcloud, Ledger& ledger)
    : gcloud_(gcloud), ledger_(ledger), looked_at_(monotonic_s()) {}

bool Lookout::is_machine_lost(bool connected) {
  if (look_.valid() && look_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    const auto seen = look_.get();
    const auto loss = loss_in(seen, ledger_);
    record_observation(ledger_.leases.back(), seen);
    // One odd reply must not cost a machine that we can still talk to.
    if (std::exchange(is_suspect_, !loss.empty()) || !connected) loss_ = loss;
    looked_at_ = monotonic_s();
  }
  if (!look_.valid() && loss_.empty() &&
      monotonic_s() - looked_at_ > (connected && !is_suspect_ ? kLookEveryS : kLookInDoubtS)) {
    look_ = std::async(std::launch::async, [this, ledger = ledger_] {
      return route_named(ledger.route)
          .observe(gcloud_, ledger, ledger.leases.back(),
                   {.give_up = [this] { return leaving_.load(); }});
    });
  }
  return !loss_.empty();
}

}  // namespace tpu_run::cloud
