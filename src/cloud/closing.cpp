#include "tpu_run/cloud/closing.hpp"

#include <ranges>

#include "tpu_run/bucket/restore.hpp"
#include "tpu_run/cloud/fetch.hpp"
#include "tpu_run/cloud/teardown.hpp"
#include "tpu_run/dossier/evidence.hpp"
#include "tpu_run/dossier/seal.hpp"
#include "tpu_run/launch/plan.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/remote/remote.hpp"

namespace tpu_run::cloud {
namespace {

void seal_without_job(const Rental& rental, const std::optional<Error>& failure) {
  const fs::path root = rental.ledger.run_dir;
  const auto lock = Lock::acquire(root / kLockFile);
  if (!lock) refuse_busy(root);
  const auto config = read_json_object_if_any(rental.folder / kConfigFile);
  write_atomically(root, kConfigFile, pretty_json(config));
  RunRecord run{.schema_version = kSchemaVersion,
                .run_id = rental.ledger.id,
                .status = failure ? Status::failed : Status::stopped,
                .platform = config.value("platform", "tpu"),
                .opened_at = rental.ledger.leases.empty()
                                 ? rental.taken_at
                                 : rental.ledger.leases.front().requested_at,
                .cause = "no_job",
                .reason = failure ? failure->what() : "the rental ended, and no job had run on it",
                .hint = failure ? failure->hint() : ""};
  seal_attempt(root, run, {}, {});
}

bool is_sealed(const fs::path& root) {
  return is_dossier(root) && !is_away(root) && fs::exists(root / kManifestFile) &&
         Dossier(root).stored_run().status != Status::running;
}

void seal_in(const fs::path& root, const std::function<void()>& publish) {
  is_sealed(root) ? add_evidence(Dossier(root), {kCloudFolder}, publish) : publish();
}

void require_not_cut_short(const fs::path& root) {
  const auto run = Dossier(root).stored_run();
  if (run.cause != bucket::kMachineDeleted) return;
  throw Error(fmt::format("not all of {} was saved: {}", root.string(), run.reason),
              run.checkpoint_step ? fmt::format("step {} is safe", *run.checkpoint_step)
                                  : "no checkpoint of it is safe");
}

/// For a run whose machines are gone. One with a bucket stays away until that can be read.
void end_absence(Ledger ledger, const Ledger& host, Depot* depot) {
  const fs::path root = ledger.run_dir;
  if (!is_dossier(root)) return;
  if (depot != nullptr) {
    if (const auto contents = is_away(root) ? depot->read() : std::nullopt) {
      catch_up(*depot, *contents, ledger, host);
      require_not_cut_short(root);
    }
    if (is_away(root) && !ledger.is_gone()) return;
  }
  if (!is_away(root) &&
      (fs::exists(root / kManifestFile) || Dossier(root).observed_run().status != Status::crashed))
    return;
  abandon_remote(root);
  throw Error(fmt::format("not all of {} came home; what did is sealed as crashed", root.string()),
              "with cloud.bucket, the host saves the run by itself");
}

void close_guest(const Ledger& host) {
  const fs::path root = host.guest_dir;
  if (!is_away(root)) return;
  const auto guest = find_ledger(root);
  end_absence(guest, host, depot_of(guest, guest.patience_s).get());
  seal_ledger(guest);
}

void tell_bucket(Depot* depot, const Ledger& ledger, Depot::With files) {
  try {
    if (depot != nullptr) depot->write(ledger, files);
  } catch (const Superseded&) {
    return;  // The run's record there is the other controller's now.
  } catch (const Error& error) {
    log_warning(fmt::format("the bucket does not have the last ledger: {}", error.what()));
  }
}

}  // namespace

bool Settlement::is_unconfirmed() const {
  const auto cleanup = judge_cleanup(ledger);
  return !is_held && cleanup.resources > 0 && !cleanup.is_proven();
}

void Settlement::attempt(const std::function<void()>& part) {
  try {
    part();
  } catch (const std::exception& exception) {
    const auto error = as_error(exception);
    if (failure) return log_warning(error.what());
    failure = error;
  }
}

void seal_ledger(const Ledger& ledger) {
  const fs::path root = ledger.run_dir;
  seal_in(root,
          [&] { publish_ledger(ledger, read_file_if_readable(root / kCloudFolder / kCallsFile)); });
}

void hold(Rental& rental, Depot* depot, Settlement& settlement) {
  rental.ledger.is_held = settlement.is_held = true;
  settlement.attempt([&] {
    rental.save_privately();
    seal_in(rental.ledger.run_dir, [&] { rental.publish(); });
    tell_bucket(depot, rental.ledger, Depot::With::nothing_more);
  });
  settlement.ledger = rental.ledger;
}

void settle(Rental& rental, Depot* depot, Settlement& settlement, Interrupts& interrupts) {
  auto& ledger = rental.ledger;
  ledger.is_held = settlement.is_held = false;
  for (auto& lease : std::views::reverse(ledger.leases))
    settlement.attempt([&] { clear_lease(rental, lease, interrupts); });
  const fs::path root = ledger.run_dir;
  // While the machine may live, a later `cloud down` can still bring the rest home.
  if (!ledger.may_have_machines()) {
    if (!ledger.guest_dir.empty()) settlement.attempt([&] { close_guest(ledger); });
    if (!root.empty() && !ledger.lodging)
      settlement.attempt([&] { end_absence(ledger, ledger, depot); });
    ledger.has_job = false;
    ledger.guest_dir.clear();
  }
  if (settlement.failure) ledger.failure = settlement.failure->what();
  settlement.ledger = ledger;
  settlement.attempt([&] {
    const bool has_dossier = !root.empty() && fs::is_directory(root);
    if (has_dossier && !fs::exists(root / kRunFile)) seal_without_job(rental, settlement.failure);
    if (has_dossier) seal_in(root, [&] { rental.publish(); });
    tell_bucket(depot, ledger, has_dossier ? Depot::With::calls : Depot::With::nothing_more);
    // Last, since it gives up the lock that a `cloud down` may be waiting for.
    if (!settlement.is_unconfirmed()) rental.forget();
  });
  settlement.signal = interrupts.first();
}

}  // namespace tpu_run::cloud
