#include "tpu_run/cloud/guest.hpp"

#include "tpu_run/bucket/restore.hpp"
#include "tpu_run/cloud/access.hpp"
#include "tpu_run/cloud/bucket_preflight.hpp"
#include "tpu_run/cloud/fetch.hpp"
#include "tpu_run/cloud/job.hpp"
#include "tpu_run/cloud/lookout.hpp"
#include "tpu_run/launch/run_folder.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/remote/homecoming.hpp"

namespace tpu_run::cloud {
namespace {

Ledger find_host(const std::string& on, const Config& config) {
  if (!fs::exists(on) && !contains(on, "/") && !open_ledger(on)) return borrow(on, config);
  return find_rental(on);
}

/// A TPU serves one job at a time.
void require_idle(const Ledger& host, const std::string& on) {
  const fs::path last = host.guest_dir.empty() ? host.run_dir : host.guest_dir;
  if (!probe_lock(private_folder(host.id) / kLockFile).held &&
      (!is_away(last) || fetch_run(last).run.status != Status::running))
    return;
  throw Error(
      fmt::format("{} is busy with {}", on, last.string()),
      fmt::format("wait for that, or end it with `tpu-run stop {}`", shell_quote(last.string())));
}

/// Those that renting has not looked at.
void check_new_buckets(const Ledger& host, const Config& config, const std::string& bucket) {
  auto addresses = job_addresses(config);
  if (!bucket.empty()) addresses.push_back(bucket);
  std::erase_if(addresses, [&](const std::string& address) {
    return !host.bucket.empty() && bucket::bucket_of(address) == bucket::bucket_of(host.bucket);
  });
  Gcloud gcloud(host.project);
  examine_buckets(gcloud, addresses, host.leases.back().zone,
                  member(member(config.values, "cloud"), "allow_egress") == true, bucket)
      .require_ready();
}

void lodge(Ledger& guest, const Ledger& host) {
  if (!guest.is_gone())
    throw Error("this run's own rental has not been closed",
                fmt::format("run `{}` first", down_command(guest)));
  const auto& lease = host.leases.back();
  guest.project = host.project;
  guest.route = host.route;
  guest.accelerator = host.accelerator;
  guest.hosts = host.hosts;
  guest.patience_s = host.patience_s;
  guest.lodging = {host.id,    host.run_dir,     lease.name,
                   lease.zone, host.is_borrowed, bucket::opened_at(guest.run_dir)};
}

/// After the job, whatever has become of it.
void leave(Rental& rental, const Stint& stint, const StintEnd& end, Settlement& settlement,
           Interrupts& interrupts) {
  auto& host = rental.ledger;
  const fs::path root = stint.ledger.run_dir;
  if (!end.loss.empty()) {
    if (!settlement.failure)
      settlement.failure.emplace(fmt::format("{} is {}", host.leases.back().name, end.loss),
                                 "without --on, a new TPU is rented");
    if (!host.is_borrowed) {
      auto depot = depot_of(host, host.patience_s);
      settlement.attempt([&] {
        const auto contents = depot ? depot->read_to_take_over() : std::nullopt;
        // The run has gone on as a guest elsewhere, and its record must stay as it is.
        if (contents && contents->ledger.lodging) depot = depot_of(host, host.patience_s);
      });
      host.leases.back().was_preempted = end.loss != kGone;
      return settle(rental, depot.get(), settlement, interrupts);
    }
    settlement.attempt([&] { fetch_run(root); });
  }
  host.has_job = is_away(root);
  if (!host.has_job) host.guest_dir.clear();
  if (host.keep_s && !host.has_job) settlement.attempt([&] { start_countdown(rental); });
  settlement.attempt([&] { rental.save_privately(); });
  settlement.ledger = host;
  settlement.is_held = true;
  settlement.signal = interrupts.first();
}

}  // namespace

Ledger find_rental(const std::string& dossier_or_id) {
  auto ledger = find_ledger(dossier_or_id);
  if (!ledger.lodging) return ledger;
  const auto [rental, run_dir] = std::tie(ledger.lodging->rental, ledger.lodging->run_dir);
  if (open_ledger(rental)) return find_ledger(rental);
  if (!run_dir.empty() && fs::exists(fs::path(run_dir) / kCloudFolder / kLedgerFile)) {
    if (auto host = find_ledger(run_dir); host.id == rental) return host;
  }
  throw Error(fmt::format("{} ran on {}, of which this machine has no record", dossier_or_id,
                          ledger.lodging->lease),
              "name that rental's own dossier; `tpu-run cloud audit` lists what is rented");
}

Settlement run_on(const std::string& on, Wish wish, const Dialogue& dialogue) {
  wish.request = complete_request(std::move(wish.request));
  const auto config = config_of(wish.request);
  const auto host = find_host(on, config);
  const auto hosts = hosts_of(host);
  if (wish.keep_s && host.is_borrowed)
    throw Error("a borrowed TPU is never deleted, so --keep means nothing", "leave it out");
  require_idle(host, on);
  auto past = wish.request.resume ? look_back(wish.request.run_dir.value()) : Past{};
  const auto bucket = bucket_in(config).value_or(past.ledger ? past.ledger->bucket : host.bucket);
  require_feasible(wish, config, bucket);
  const auto request = with_frozen_source(wish.request);
  auto plan = plan_remote(request, placement_on(hosts, bucket));
  require_no_rental(request, plan.root);
  check_new_buckets(host, config, bucket);
  dialogue.begin();
  Interrupts interrupts;
  std::optional<NewFolder> folder;
  if (!request.resume) folder.emplace(plan);
  Gcloud gcloud(host.project);
  Rental rental(host, gcloud);
  const bool is_guest = !past.ledger || past.ledger->id != host.id;
  auto guest = past.ledger.value_or(new_ledger(plan.root));
  auto& own = is_guest ? guest : rental.ledger;
  take_bucket(own, bucket);
  if (is_guest) lodge(guest, host);
  const auto depot = past.depot ? std::move(past.depot) : depot_of(own, host.patience_s);
  // A new run's address is known to nobody else, so its job need not wait for this.
  if (depot && request.resume) depot->write(own);
  if (wish.keep_s) rental.ledger.keep_s = wish.keep_s;
  rental.ledger.guest_dir = is_guest ? guest.run_dir : "";
  rental.ledger.has_job = true;
  // This job puts off the end that was foreseen, unless it finds that to have come.
  auto& lease = rental.ledger.leases.back();
  auto foreseen_end = std::exchange(lease.paid_until, std::nullopt);
  rental.save_privately();
  seal_ledger(own);

  Settlement settlement;
  const auto started = [&] {
    foreseen_end.reset();
    lease.billing_at = unix_time_s();
    settlement.attempt([&] { rental.save_privately(); });
    if (depot && host.hosts == 1 && !request.resume) settlement.attempt([&] { depot->write(own); });
    dialogue.started(own);
  };
  const Stint stint{fix_request(plan, request, rental.folder),
                    own,
                    depot.get(),
                    config.grace,
                    !rental.ledger.keep_s,
                    false,
                    started};
  StintEnd end;
  settlement.attempt([&] { end = run_job(rental, stint, interrupts); });
  if (!end.loss.empty()) lease.paid_until = foreseen_end;
  leave(rental, stint, end, settlement, interrupts);
  if (!is_dossier(plan.root)) {
    fs::remove_all(plan.root / kCloudFolder);
    if (settlement.is_held && settlement.failure) throw Error(*settlement.failure);
    return settlement;
  }
  if (folder) folder->keep();
  settlement.outcome = end.outcome;
  if (!is_guest && !settlement.is_held) return settlement;
  if (is_guest && !is_away(plan.root)) guest.lodging.value().sent_after.reset();
  if (is_guest) settlement.guest = guest;
  settlement.attempt([&] {
    seal_ledger(own);
    if (depot && request.resume) depot->write(own);
  });
  return settlement;
}

}  // namespace tpu_run::cloud
