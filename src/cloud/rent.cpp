#include "tpu_run/cloud/rent.hpp"

#include "tpu_run/cloud/access.hpp"
#include "tpu_run/cloud/acquire.hpp"
#include "tpu_run/cloud/closing.hpp"
#include "tpu_run/cloud/job.hpp"
#include "tpu_run/cloud/teardown.hpp"
#include "tpu_run/dossier/claims.hpp"
#include "tpu_run/launch/run_folder.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run::cloud {
namespace {

/// A config that says "cpu" for trials at home must not leave a paid TPU idle; only a flag can.
LaunchRequest on_tpu(LaunchRequest request) {
  request.sources.flags.emplace("platform", "tpu");
  return request;
}

Plan plan_for(const LaunchRequest& request) {
  const Order order{Config(request.sources.fresh_settings())};
  std::vector<Host> hosts;
  while (std::ssize(hosts) < order.accelerator.hosts)
    hosts.push_back({fmt::format("rented-{}", hosts.size())});
  return plan_remote(request, placement_on(hosts));
}

void require_no_rental(const fs::path& root) {
  if (!fs::exists(root / kCloudFolder)) return;
  throw Error(fmt::format("{} already holds a rental", root.string()),
              fmt::format("choose another --run-dir; `tpu-run cloud down {}` ends that one",
                          shell_quote(root.string())));
}

/// Runs a part of the rental whose failure must not keep the later parts from running.
template <class Part>
void attempt(Settlement& settlement, Part part) {
  try {
    part();
  } catch (const std::exception& exception) {
    const auto error = as_error(exception);
    if (settlement.failure) return log_warning(error.what());
    settlement.failure = error;
  }
}

void settle(Rental& rental, Settlement& settlement, Interrupts& interrupts) {
  auto& leases = rental.ledger.leases;
  for (auto lease = leases.rbegin(); lease != leases.rend(); ++lease)
    attempt(settlement, [&] { clear_lease(rental, *lease, interrupts); });
  settlement.ledger = rental.ledger;
  attempt(settlement, [&] {
    close_dossier(rental, settlement.failure);
    if (!settlement.is_unconfirmed()) rental.forget();
  });
  settlement.signal = interrupts.first();
}

void use(Rental& rental, Proposal& proposal, const Preflight& project, Settlement& settlement,
         Interrupts& interrupts) {
  const auto& [purpose, request, plan, order] = proposal;
  const auto user = make_login(rental, order, project, interrupts);
  auto hosts =
      reach(rental, order, project, user, acquire(rental, order, project, interrupts), interrupts);
  const auto& lease = rental.ledger.leases.back();
  log_info(fmt::format("{} is ready in {}, and ends by itself at {}", lease.name, lease.zone,
                       format_utc(lease.ends_at)));
  if (purpose == Purpose::hold) {
    rental.publish();
    settlement.ledger = rental.ledger;
    settlement.is_held = true;
    return;
  }
  // The folder is made, and the config that was confirmed is the one that runs.
  const LaunchRequest fixed{.sources = {.file = request.sources.file,
                                        .flags = plan.config.values,
                                        .flags_are_complete = true},
                            .run_dir = plan.root,
                            .recovery = request.recovery};
  settlement.outcome =
      run_job(rental, fixed, placement_on(std::move(hosts)), plan.config.grace, interrupts);
}

bool is_closed(const Ledger& ledger) {
  if (!ledger.is_gone() || fs::exists(private_folder(ledger.id)) || !is_dossier(ledger.run_dir))
    return false;
  return verify_dossier(ledger.run_dir, std::nullopt).claim("cleanup").status ==
         Claim::Status::proven;
}

}  // namespace

Proposal::Proposal(LaunchRequest asked, Purpose purpose)
    : purpose(purpose),
      request(on_tpu(std::move(asked))),
      plan(plan_for(request)),
      order(plan.config) {
  require_no_rental(plan.root);
#ifndef __x86_64__
  if (purpose == Purpose::run_job)
    throw Error("TPU hosts are x86-64, and could not run this build of tpu-run",
                "use an x86-64 build");
#endif
  const double closing_s = closing_time_s(order.lifetime_s, plan.config.grace);
  if (purpose == Purpose::run_job && closing_s >= order.lifetime_s)
    throw Error(
        fmt::format("a lifetime of {} leaves the job no time: it needs {} to stop and come home",
                    human_duration(order.lifetime_s), human_duration(closing_s)),
        "raise cloud.lifetime or cloud.max_cost, or lower grace");
}

bool Settlement::is_unconfirmed() const {
  const auto cleanup = judge_cleanup(ledger);
  return !is_held && cleanup.resources > 0 && !cleanup.is_proven();
}

Settlement rent(Proposal proposal, const std::function<void()>& confirm) {
  auto& plan = proposal.plan;
  Gcloud gcloud(proposal.order.project);
  const auto project = examine_project(gcloud, proposal.order);
  project.require_ready();
  confirm();
  Interrupts interrupts;
  NewFolder folder(plan);
  auto ledger = new_ledger(proposal.order, plan.root);
  ledger.gcloud_version = project.gcloud_version;
  Rental rental(std::move(ledger), gcloud);
  // Of two commands that were given the same folder, one makes this.
  if (!fs::create_directory(plan.root / kCloudFolder)) {
    rental.forget();
    require_no_rental(plan.root);
  }
  folder.keep();
  Settlement settlement;
  attempt(settlement, [&] {
    write_atomically(rental.folder, kConfigFile,
                     pretty_json(plan.secrets.mask_config(plan.config)));
    rental.save();
    log_info(fmt::format("rental {} is on record in {}", rental.ledger.id, plan.root.string()));
    use(rental, proposal, project, settlement, interrupts);
  });
  if (!settlement.is_held) settle(rental, settlement, interrupts);
  return settlement;
}

Settlement take_down(const std::string& dossier_or_id) {
  Settlement settlement{find_ledger(dossier_or_id)};
  attempt(settlement, [&] {
    if (is_closed(settlement.ledger)) return;
    Gcloud gcloud(settlement.ledger.project);
    Rental rental(settlement.ledger, gcloud);
    Interrupts interrupts;
    attempt(settlement, [&] { rescue_job(rental, interrupts); });
    settle(rental, settlement, interrupts);
  });
  return settlement;
}

}  // namespace tpu_run::cloud
