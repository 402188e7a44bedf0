#include "tpu_run/cloud/teardown.hpp"

#include "tpu_run/cloud/meter.hpp"
#include "tpu_run/os/clock.hpp"

namespace tpu_run::cloud {
namespace {

/// What this process saw with our mark so lately is deleted without another look.
constexpr double kFreshS = 60;
constexpr double kLongestDeleteS = 1800;
constexpr double kLongestPauseS = 10;

class Teardown {
 public:
  Teardown(Rental& rental, Lease& lease, Interrupts& interrupts)
      : rental_(rental),
        lease_(lease),
        interrupts_(interrupts),
        limits_(interrupts.limits(1)),
        meter_(rental.ledger) {}

  bool clear(Resource& resource) {
    const auto& kind = kind_named(resource.kind);
    double deadline = unix_time_s() + rental_.ledger.patience_s;
    const bool is_fresh = resource.seen_by_us_at > unix_time_s() - kFreshS;
    if (is_fresh && !resource.absent_at && kind.role == Kind::Role::requested)
      remove(resource, {resource.name});
    bool was_being_filled = false;
    for (int round = 0; !limits_.give_up(); ++round) {
      const double asked_at = unix_time_s();
      const auto found = look(resource);
      // Google may refuse to cancel a request while it fills it, and then bills for the result.
      const bool is_being_filled = kind.name == "request" && found.state == "PROVISIONING";
      if (std::exchange(was_being_filled, is_being_filled) || is_being_filled)
        deadline = unix_time_s() + rental_.ledger.patience_s;
      const bool is_last_round = round > 0 && asked_at > std::max(deadline, resource.settles_at);
      const auto step = next_step(resource, kind, asked_at);
      if (step == Step::done) return true;
      if (step == Step::leave || is_last_round) return false;
      const auto reply =
          step == Step::remove
              ? remove(resource, found.names.empty() ? Strings{resource.name} : found.names)
              : found.reply;
      if (reply.needs_the_user()) return false;
      if (step == Step::remove && reply.ok() && round == 0) continue;
      show(fmt::format(
          "{}: {}", resource.describe(),
          is_being_filled && !reply.ok() ? "it cannot be cancelled yet" : resource.problem));
      interrupts_.pause(std::min(0.5 * (round + 1), kLongestPauseS));
    }
    if (resource.problem.empty()) resource.problem = "we were told to stop waiting";
    return false;
  }

 private:
  void show(const std::string& state) {
    meter_.show(interrupts_.count() > 0 ? state + "; Ctrl-C twice leaves it unconfirmed" : state);
  }

  Look look(Resource& resource) {
    const double asked_at = unix_time_s();
    auto found = look_for(rental_.gcloud, resource, rental_.ledger.id, limits_);
    record_look(resource, found, asked_at);
    // Nobody saw it become ready, so it may have been paid for all along.
    if (found.is_billing && !lease_.paid_from) lease_.paid_from = lease_.requested_at;
    if (found.is_billing) lease_.paid_until.reset();
    if (found.is_billing) lease_.billing_at = asked_at;
    rental_.save_if_possible();
    return found;
  }

  Reply remove(Resource& resource, const Strings& names) {
    show("deleting " + resource.describe());
    if (!resource.delete_requested_at) resource.delete_requested_at = unix_time_s();
    auto reply = rental_.gcloud.call(kind_named(resource.kind).delete_command(names, resource.zone),
                                     {kLongestDeleteS, limits_.give_up});
    resource.problem = reply.ok() ? "it was deleted, and is not yet seen to be gone"
                                  : "the delete failed: " + reply.message;
    return reply;
  }

  Rental& rental_;
  Lease& lease_;
  Interrupts& interrupts_;
  CallLimits limits_;
  Meter meter_;
};

}  // namespace

void record_look(Resource& resource, const Look& look, double asked_at) {
  resource.sighting = look.sighting;
  resource.proof.clear();
  // Once it has been seen, its request cannot bring it into being again.
  const bool settled = resource.seen_at || asked_at >= resource.settles_at;
  if (look.sighting == Sighting::not_found && settled) {
    resource.absent_at = resource.absent_at.value_or(asked_at);
    resource.proof = look.calls;
    resource.problem.clear();
    return;
  }
  resource.absent_at.reset();
  if (look.sighting == Sighting::unknown) {
    resource.problem = "could not ask: " + look.reply.message;
  } else if (look.sighting == Sighting::foreign) {
    // That forbids a delete, and does not show that it is another's: a reply may lack any field.
    if (resource.seen_at) resource.settles_at = 0;
    resource.seen_at = resource.seen_by_us_at = std::nullopt;
    resource.problem = "it is there without our label, so it is yours to delete";
  } else if (look.sighting == Sighting::not_found) {
    resource.problem = fmt::format("not found, but its request may take effect until {}",
                                   format_utc(resource.settles_at));
  } else {
    resource.seen_at = resource.seen_by_us_at = asked_at;
    if (kind_named(resource.kind).role == Kind::Role::leftover)
      resource.problem = "left over, and never deleted by tpu-run: " + list_briefly(look.names);
  }
}

Step next_step(const Resource& resource, const Kind& kind, double now) {
  if (resource.absent_at) return Step::done;
  if (resource.sighting == Sighting::foreign)
    return now < resource.settles_at ? Step::ask_again : Step::leave;
  if (resource.sighting == Sighting::present)
    return kind.role == Kind::Role::leftover ? Step::leave : Step::remove;
  // A delete may get through where a read does not, and its name is known to be ours.
  const bool was_ours = resource.seen_at && kind.role == Kind::Role::requested;
  return resource.sighting == Sighting::unknown && was_ours ? Step::remove : Step::ask_again;
}

bool clear_lease(Rental& rental, Lease& lease, Interrupts& interrupts) {
  Teardown teardown(rental, lease, interrupts);
  for (auto& resource : lease.resources) {
    if (!resource.proof.empty() || teardown.clear(resource)) continue;
    // While this one may exist, it can make the later ones again, or keep them in use.
    if (kind_named(resource.kind).role != Kind::Role::leftover) break;
  }
  rental.save_if_possible();
  return lease.is_gone();
}

}  // namespace tpu_run::cloud
