#include "tpu_run/cloud/acquire.hpp"

#include <algorithm>
#include <atomic>
#include <future>

#include "tpu_run/cloud/access.hpp"
#include "tpu_run/cloud/guard.hpp"
#include "tpu_run/cloud/lookout.hpp"
#include "tpu_run/cloud/meter.hpp"
#include "tpu_run/cloud/teardown.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run::cloud {
namespace {

using Phase = Observation::Phase;

constexpr const char* kGuardFile = "guard.sh";
/// How long a create has to itself before we start to look beside it.
constexpr double kHeadStartS = 2;
constexpr double kLongestRestS = 300;

Strings metadata_flags(const fs::path& folder, const Order& order, const Preflight& project) {
  Strings entries{"startup-script=" + (folder / kGuardFile).string()};
  if (!project.os_login) entries.push_back("ssh-keys=" + (folder / kSshKeysFile).string());
  // Files rather than --metadata, which stays free for create_args.
  if (!project.host_keys_hidden)
    entries.push_back("enable-guest-attributes=" + (folder / "true").string());
  if (order.os_login)
    entries.push_back("enable-oslogin=" + (folder / (*order.os_login ? "true" : "false")).string());
  // See `gcloud topic escaping`.
  return {"--metadata-from-file=" +
          (contains(folder.string(), ",") ? "^|||^" + join(entries, "|||") : join(entries, ","))};
}

Resource& resource_of(Lease& lease, const Request& request) {
  return *std::find_if(lease.resources.begin(), lease.resources.end(),
                       [&](const Resource& known) { return known.kind == request.kinds.front(); });
}

void enter(Lease& lease, const Request& request, double settles_at) {
  auto& resources = lease.resources;
  for (const auto& kind : request.kinds) resources.push_back({kind, lease.name, lease.zone});
  std::sort(resources.begin(), resources.end(), [](const Resource& a, const Resource& b) {
    return &kind_named(a.kind) < &kind_named(b.kind);
  });
  resource_of(lease, request).settles_at = settles_at;
}

/// A create command that runs beside our own polling, since gcloud's notices READY minutes late.
class Creation {
 public:
  Creation(Gcloud& gcloud, const Strings& words, double timeout_s)
      : reply_(std::async(std::launch::async, [this, &gcloud, words, timeout_s] {
          return gcloud.call(words, {timeout_s, [this] { return abandoned_.load(); }});
        })) {}
  Creation(const Creation&) = delete;
  Creation& operator=(const Creation&) = delete;
  // Ending gcloud cancels nothing, and the future's destructor waits for that.
  ~Creation() { abandoned_ = true; }

  [[nodiscard]] bool is_running() const { return reply_.valid(); }
  /// Gives the reply once.
  std::optional<Reply> wait(double seconds) {
    if (reply_.wait_for(std::chrono::duration<double>(seconds)) != std::future_status::ready)
      return std::nullopt;
    return reply_.get();
  }

 private:
  std::atomic<bool> abandoned_ = false;
  std::future<Reply> reply_;
};

/// One zone's try. It gives the machines, sets the lease's `failure` if another zone may do
/// better, or throws Error.
class Bid {
 public:
  Bid(Rental& rental, const Order& order, bool has_alternative, Interrupts& interrupts)
      : rental_(rental),
        lease_(rental.ledger.leases.back()),
        order_(order),
        has_alternative_(has_alternative),
        interrupts_(interrupts),
        meter_(rental.ledger) {}

  Observation make(const std::vector<Request>& requests) {
    for (const auto& request : requests) {
      interrupts_.require_none();
      meter_.show(fmt::format("{}: requesting the {}", lease_.zone, request.kinds.front()));
      enter(lease_, request, unix_time_s() + order_.patience_s);
      rental_.save();
      if (&request == &requests.back()) return wait_for_machines(request);
      take_reply(request, rental_.gcloud.call(request.words, interrupts_.limits(1)));
      if (!lease_.failure.empty()) break;
    }
    return {};
  }

 private:
  void take_reply(const Request& request, const Reply& reply) {
    auto& resource = resource_of(lease_, request);
    const double now = unix_time_s();
    // gcloud sends a create again after a server error, and can then collide with its own.
    const bool is_open = reply.fault == Fault::unknown || reply.outcome_is_open ||
                         reply.fault == Fault::already_exists;
    resource.settles_at = is_open ? now + order_.patience_s : 0;
    if (reply.ok()) resource.seen_at = resource.seen_by_us_at = now;
    if (is_open && !resource.seen_at) {
      const auto found =
          look_for(rental_.gcloud, resource, rental_.ledger.id, interrupts_.limits());
      record_look(resource, found, now);
    }
    rental_.save();
    if (reply.ok() || (is_open && resource.seen_at)) return;
    if (resource.sighting == Sighting::foreign)
      throw Error(fmt::format("the name {} is taken by something that does not show our label",
                              lease_.name),
                  "try again: each rental has a new name");
    if (reply.fault != Fault::exhausted) throw reply.error("create the " + resource.describe());
    lease_.failure = reply.message;
  }

  void take_observation(const Observation& seen, bool is_creating) {
    const bool was_news =
        !lease_.resources.front().seen_at || (seen.is_billing && !lease_.paid_from);
    record_observation(lease_, seen);
    if (was_news && seen.is_ours) rental_.save();
    if (seen.reply.needs_the_user()) throw seen.reply.error("watch " + lease_.name);
    if (seen.phase == Phase::no_capacity && (has_alternative_ || !seen.keeps_trying))
      lease_.failure = seen.state;
    if (order_.spot && seen.phase == Phase::failed && seen.is_ours && !is_creating)
      lease_.failure = "it was taken back before it was ready: " + seen.state;
    // A create that is failing knows the reason, so it has the last word.
    if (!is_creating && seen.phase == Phase::missing) lease_.failure = "the request has vanished";
    if (!is_creating && seen.phase == Phase::failed && lease_.failure.empty())
      throw Error(fmt::format("{} did not start: {}", lease_.name, seen.state),
                  "try again, or in other cloud.zones");
    meter_.show(fmt::format("{}: {}", lease_.zone,
                            seen.phase == Phase::unknown && !seen.reply.ok()
                                ? "could not ask: " + seen.reply.message
                            : seen.state.empty() ? "requested"
                                                 : seen.state));
  }

  /// It asks for the host keys of machines that are near at the same time, and so not afterwards,
  /// when they are being paid for.
  Observation observe(std::vector<Machine> near) {
    const auto& route = route_named(order_.route);
    const auto limits = interrupts_.limits();
    std::future<Reply> asking;
    if (!near.empty() && near.size() <= kMostCallsAtOnce) {
      asking = std::async(std::launch::async, [&] {
        return route.identify(rental_.gcloud, lease_, false, near, limits);
      });
    }
    auto seen = route.observe(rental_.gcloud, rental_.ledger, lease_, limits);
    if (asking.valid()) asking.wait();
    for (std::size_t i = 0; i < std::min(near.size(), seen.machines.size()); ++i) {
      if (near[i].name == seen.machines[i].name) seen.machines[i].host_keys = near[i].host_keys;
    }
    return seen;
  }

  Observation wait_for_machines(const Request& request) {
    const double started_at = unix_time_s();
    const double deadline = lease_.requested_at + order_.wait_s;
    const auto insisted = interrupts_.limits(1).give_up;
    Creation creation(rental_.gcloud, request.words, order_.wait_s + CallLimits{}.timeout_s);
    std::vector<Machine> near;
    for (double pause_s = kHeadStartS;;) {
      if (!creation.is_running()) {
        interrupts_.pause(pause_s);
      } else if (const auto reply = creation.wait(std::min(pause_s, kHeadStartS))) {
        take_reply(request, *reply);
      }
      // A create that is cut off unanswered and unseen could not be ruled out for minutes.
      const bool may_leave = !creation.is_running() || resource_of(lease_, request).seen_at ||
                             insisted() || unix_time_s() > resource_of(lease_, request).settles_at;
      if (may_leave) interrupts_.require_none();
      if (may_leave && lease_.failure.empty() && unix_time_s() > deadline)
        lease_.failure =
            fmt::format("not ready within cloud.wait, {}", human_duration(order_.wait_s));
      if (!lease_.failure.empty()) return {};
      auto seen = observe(near);
      near = seen.expected;
      take_observation(seen, creation.is_running());
      if (seen.phase == Phase::ready || !lease_.failure.empty()) return seen;
      // The time between READY and our next look is paid for, so it stays a small share.
      pause_s = std::clamp((unix_time_s() - started_at) / 100, 0.05,
                           seen.phase == Phase::starting ? 2.0 : 10.0);
    }
  }

  Rental& rental_;
  Lease& lease_;
  const Order& order_;
  bool has_alternative_;
  Interrupts& interrupts_;
  Meter meter_;
};

}  // namespace

LeasePlan plan_lease(const Order& order, const Ledger& ledger, const Preflight& project,
                     const std::string& zone) {
  const double now = unix_time_s();
  const double lifetime_s = order.time_left_s(ledger);
  const Lease lease{.name = fmt::format("{}-{}-{}", kMark, ledger.id, ledger.leases.size() + 1),
                    .zone = zone,
                    .price_per_hour = order.price_in(zone),
                    .requested_at = now,
                    .chips = order.accelerator.chips,
                    .lifetime_s = lifetime_s,
                    .ends_at = now + order.wait_s + lifetime_s};
  return {lease, route_named(order.route)
                     .requests(order, ledger, lease,
                               metadata_flags(private_folder(ledger.id), order, project))};
}

Observation acquire(Rental& rental, const Order& order, const Preflight& project,
                    const Search& search, Interrupts& interrupts) {
  write_file(rental.folder / "true", "TRUE");
  write_file(rental.folder / "false", "FALSE");
  const auto zones = order.zones.size();
  const double started_at = unix_time_s();
  Strings failures(zones);
  for (std::size_t tries = 1; order.time_left_s(rental.ledger) > 0; ++tries) {
    const auto& zone = order.zones[(tries - 1) % zones];
    const auto plan = plan_lease(order, rental.ledger, project, zone);
    auto foreseen = rental.ledger;
    foreseen.leases.push_back(plan.lease);
    for (const auto& request : plan.requests)
      enter(foreseen.leases.back(), request, unix_time_s() + order.patience_s);
    search.announce(foreseen);
    auto& lease = rental.ledger.leases.emplace_back(plan.lease);
    write_file(rental.folder / kGuardFile, guard_script(rental.ledger, lease));
    const bool has_alternative = search.persists ? zones > 1 : tries < zones;
    auto seen = Bid(rental, order, has_alternative, interrupts).make(plan.requests);
    if (lease.failure.empty()) return seen;
    const auto& failure = failures[(tries - 1) % zones] =
        fmt::format("{}: {}", zone, lease.failure);
    const double waited_s = unix_time_s() - started_at;
    if (tries >= zones &&
        (!search.persists || waited_s > static_cast<double>(zones) * order.wait_s))
      break;
    log_warning(failure);
    // One machine at a time.
    if (!clear_lease(rental, lease, interrupts)) break;
    if (tries % zones == 0) interrupts.pause(std::clamp(waited_s / 4, 1.0, kLongestRestS));
    interrupts.require_none();
  }
  std::erase(failures, "");
  throw Error(fmt::format("no {} was to be had: {}", order.accelerator.name, join(failures, "; ")),
              order.route == "tpu-vm" && !search.persists
                  ? "try later, or with more cloud.zones; cloud.route \"queued\" waits for capacity"
                  : "try later, with more cloud.zones, a longer cloud.wait or another cloud.route");
}

}  // namespace tpu_run::cloud
