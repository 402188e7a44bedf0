#include "tpu_run/cloud/rent.hpp"

#include "tpu_run/bucket/restore.hpp"
#include "tpu_run/cloud/access.hpp"
#include "tpu_run/cloud/acquire.hpp"
#include "tpu_run/cloud/fetch.hpp"
#include "tpu_run/cloud/job.hpp"
#include "tpu_run/cloud/lookout.hpp"
#include "tpu_run/cloud/meter.hpp"
#include "tpu_run/cloud/retrieve.hpp"
#include "tpu_run/cloud/teardown.hpp"
#include "tpu_run/dossier/claims.hpp"
#include "tpu_run/launch/run_folder.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/remote/homecoming.hpp"

namespace tpu_run::cloud {
namespace {

/// A request whose node is deleted is SUSPENDED. On Compute Engine a VM that is stopped is
/// TERMINATED, which on the TPU API means maintenance.
bool may_be_by_hand(const std::string& loss, const Order& order) {
  return loss == kGone || loss.starts_with("STOP") || loss.starts_with("SUSPEND") ||
         (order.is_flex_start() &&
          contains(Strings{"PENDING_STOP", "DEPROVISIONING", "TERMINATED"}, loss));
}

/// Takes one run through as many leases as it needs.
class Controller {
 public:
  Controller(Rental& rental, Depot* depot, const Proposal& proposal, const Preflight& project,
             Interrupts& interrupts)
      : rental_(rental),
        ledger_(rental.ledger),
        depot_(depot),
        proposal_(proposal),
        order_(proposal.order),
        project_(project),
        interrupts_(interrupts) {}

  void rent_only(Settlement& settlement) {
    if (get_machines().empty()) refuse_lost("it is gone");
    hold(rental_, depot_, settlement);
  }

  void run(bool is_running, const Dialogue& dialogue, Settlement& settlement) {
    auto request = fix_request(proposal_.plan, proposal_.request, rental_.folder);
    if (!is_running && !ledger_.leases.empty()) {
      // No controller may have been there to see it.
      auto& last = ledger_.leases.back();
      last.was_preempted |=
          !last.is_gone() && outcome_in(ledger_.run_dir).run.status == Status::preempted;
      clear_leases();
    }
    for (;; is_running = false) {
      StintEnd end{.loss = "lost before it was reached"};
      auto logins = is_running ? Logins{} : get_machines();
      if (is_running || !logins.empty()) {
        ledger_.has_job = true;
        rental_.save();
        settlement.attempt([&] {
          end.loss.clear();
          end = run_job(
              rental_,
              {is_running ? std::nullopt : std::optional(request), ledger_, depot_,
               proposal_.plan.config.grace, false, order_.spot, [&] { dialogue.started(ledger_); }},
              interrupts_, std::move(logins));
        });
      }
      if (end.outcome) settlement.outcome = end.outcome;
      if (end.loss.empty()) return keep_if_asked(settlement);
      if (!recover(end.loss, settlement)) return;
      request.resume = is_dossier(ledger_.run_dir);
      // A refusal here costs nothing.
      plan_remote(request, placement_on(stand_ins(order_), ledger_.address));
    }
  }

 private:
  [[noreturn]] void refuse_lost(const std::string& how) const {
    throw Error(fmt::format("{} was lost{}: {}", ledger_.leases.back().name,
                            ledger_.has_job ? " while it had the job" : "", how),
                depot_ == nullptr ? "the dossier holds all that had come home"
                                  : fmt::format("go on with `{}`", resume_command(ledger_)));
  }

  /// None if they are lost before they are reached.
  Logins get_machines() {
    const auto user = make_login(rental_, order_, project_, interrupts_);
    const Search search{[this](const Ledger& foreseen) {
                          if (depot_ != nullptr) depot_->write(foreseen);
                        },
                        has_lost_one_};
    auto ready = acquire(rental_, order_, project_, search, interrupts_);
    auto logins = reach(rental_, order_, project_, user, std::move(ready), interrupts_);
    if (logins.empty()) return logins;
    const auto& lease = ledger_.leases.back();
    log_info(fmt::format("{} is ready in {}, and ends by itself at {}", lease.name, lease.zone,
                         describe_end(lease.ends_at)));
    return logins;
  }

  /// A dead machine holds quota, and one that only seems dead must never run beside its successor.
  void clear_leases() {
    for (auto& lease : ledger_.leases) {
      if (!clear_lease(rental_, lease, interrupts_))
        throw Error(fmt::format("{} is not known to be gone, so no other is requested", lease.name),
                    fmt::format("go on with `{}`", resume_command(ledger_)));
    }
  }

  void keep_if_asked(Settlement& settlement) {
    ledger_.has_job = is_away(ledger_.run_dir);
    if (!ledger_.keep_s || ledger_.has_job) return;
    start_countdown(rental_);
    settlement.signal = interrupts_.first();
    hold(rental_, depot_, settlement);
  }

  /// Deletes what is dead, and seals what the bucket has. Returns whether to request again.
  bool recover(const std::string& loss, Settlement& settlement) {
    if (depot_ == nullptr) refuse_lost("it is " + loss);
    const fs::path root = ledger_.run_dir;
    log_info(fmt::format("{} is {}", ledger_.leases.back().name, loss));
    clear_leases();
    const auto contents = depot_->read();
    if (!contents || !contents->is_ours) throw Superseded(ledger_.address);
    learn_from(*contents, ledger_);
    auto& lease = ledger_.leases.back();
    const bool was_deleted =
        (loss == kGone && has_expired(lease)) || (!order_.spot && may_be_by_hand(loss, order_));
    retrieve(*depot_, *contents, root, was_deleted ? Machines::were_deleted : Machines::are_gone);
    if (is_dossier(root)) settlement.outcome = outcome_in(root);
    const auto run = settlement.outcome.value_or(Outcome{}).run;
    const bool was_lost = run.status == Status::preempted || run.cause == bucket::kMachineDeleted;
    const bool ran_here = bucket::opened_at(root) > lease.requested_at;
    // It ended by itself, and its host then ended the rental.
    if (ran_here && (run.status == Status::completed || (!was_lost && loss == kGone))) return false;
    if (was_deleted) refuse_lost("someone has deleted it or stopped it, or its lifetime is over");
    lease.was_preempted = has_lost_one_ = true;
    ledger_.has_job = false;
    rental_.save();
    interrupts_.require_none();
    const double left_s = order_.time_left_s(ledger_);
    if (left_s <= closing_time_s(left_s, proposal_.plan.config.grace))
      throw Error(
          fmt::format("too little of the lifetime is left to request again: {}",
                      describe_spending(ledger_)),
          fmt::format("go on with `{} --set cloud.lifetime=TOTAL`", resume_command(ledger_)));
    const auto saved = run.checkpoint_step;
    log_warning(fmt::format(
        "preempted, {}; requesting again, with {} of the lifetime left",
        saved ? fmt::format("and step {} is safe", *saved) : "before any checkpoint was safe",
        human_duration(left_s)));
    return true;
  }

  Rental& rental_;
  Ledger& ledger_;
  Depot* depot_;
  const Proposal& proposal_;
  const Order& order_;
  const Preflight& project_;
  Interrupts& interrupts_;
  bool has_lost_one_ = false;
};

/// A request that got no machine must not stand in the way of the same command.
void clear_if_fruitless(const fs::path& root) {
  if (!is_dossier(root) || Dossier(root).stored_run().cause != "no_job") return;
  const auto ledger = find_ledger(root);
  if (ledger.paid_s(unix_time_s()) > 0 || open_ledger(ledger.id)) return;
  const auto verified = verify_dossier(root, std::nullopt);
  if (verified.claim("cleanup").status == Claim::Status::proven &&
      verified.claim("integrity").status == Claim::Status::proven)
    for (const auto& name : list_names(root)) fs::remove_all(root / name);
}

}  // namespace

Settlement rent(Wish wish, const Dialogue& dialogue) {
  wish.request = complete_request(std::move(wish.request));
  if (!wish.request.resume && wish.request.run_dir) clear_if_fruitless(*wish.request.run_dir);
  auto past = wish.request.resume ? look_back(wish.request.run_dir.value()) : Past{};
  if (past.has_just_completed && !wish.request.sources.flags.contains("steps")) {
    auto settlement = take_down(wish.request.run_dir.value());
    settlement.outcome = outcome_in(wish.request.run_dir.value());
    return settlement;
  }
  Proposal proposal(wish, past);
  auto& [request, order, plan, ledger] = proposal;
  Gcloud gcloud(order.project);
  const auto project = examine_project(gcloud, order);
  project.require_ready();
  dialogue.confirm(proposal.facts(wish), proposal.worst_cost());
  dialogue.begin();
  Interrupts interrupts;
  std::optional<NewFolder> folder;
  if (!request.resume) folder.emplace(plan);
  ledger.run_dir = fs::absolute(plan.root).lexically_normal();
  ledger.lodging.reset();
  const auto depot = past.depot ? std::move(past.depot) : depot_of(ledger, order.patience_s);
  if (depot) {
    depot->store.limits.give_up = interrupts.limits(1).give_up;
    depot->write(ledger);
  }
  Rental rental(ledger, gcloud);
  // Of two commands that were given the same folder, one makes this.
  if (folder && !fs::create_directory(plan.root / kCloudFolder)) {
    rental.forget();
    refuse_busy(plan.root);
  }
  if (folder) folder->keep();
  Settlement settlement;
  settlement.attempt([&] {
    auto& own = rental.ledger;
    if (past.contents) learn_from(*past.contents, own);
    take_order(own, order);
    own.gcloud_version = project.gcloud_version;
    own.keep_s = past.is_running ? own.keep_s : wish.keep_s;
    own.is_held = false;
    own.lodging.reset();
    own.guest_dir.clear();
    own.failure.clear();
    write_atomically(rental.folder, kConfigFile,
                     pretty_json(plan.secrets.mask_config(plan.config)));
    rental.save();
    log_info(fmt::format("rental {} is on record in {}{}", own.id, plan.root.string(),
                         depot ? " and " + own.address : ""));
    Controller controller(rental, depot.get(), proposal, project, interrupts);
    wish.purpose == Purpose::hold ? controller.rent_only(settlement)
                                  : controller.run(past.is_running, dialogue, settlement);
  });
  if (!settlement.is_held) settle(rental, depot.get(), settlement, interrupts);
  return settlement;
}

}  // namespace tpu_run::cloud
