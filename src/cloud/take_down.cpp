#include "tpu_run/cloud/fetch.hpp"
#include "tpu_run/cloud/guest.hpp"
#include "tpu_run/cloud/job.hpp"
#include "tpu_run/cloud/rent.hpp"
#include "tpu_run/cloud/retrieve.hpp"
#include "tpu_run/dossier/claims.hpp"

namespace tpu_run::cloud {
namespace {

/// A bucket that fails must not keep a VM billing.
constexpr double kBucketPatienceS = 10;

bool is_closed(const Ledger& ledger) {
  if (!ledger.is_gone() || fs::exists(private_folder(ledger.id)) || !is_dossier(ledger.run_dir))
    return false;
  return verify_dossier(ledger.run_dir, std::nullopt).claim("cleanup").status ==
         Claim::Status::proven;
}

}  // namespace

Settlement take_down(const std::string& dossier_or_id) {
  Settlement settlement{find_rental(folder_for(dossier_or_id))};
  settlement.attempt([&] {
    const auto known = settlement.ledger;
    auto depot = depot_of(known, kBucketPatienceS);
    std::optional<Depot::Contents> contents;
    const auto read_bucket = [&] {
      if (depot) settlement.attempt([&] { contents = depot->read_to_take_over(); });
    };
    if (is_closed(known)) {
      read_bucket();
      if (!contents || contents->ledger.leases.size() <= known.leases.size()) return;
    }
    Gcloud gcloud(known.project);
    Rental rental(known, gcloud, Rental::IfBusy::take_over);
    Interrupts interrupts;
    if (depot) depot->store.limits.give_up = interrupts.limits(1).give_up;
    read_bucket();
    settlement.attempt([&] {
      if (!contents) return;
      learn_from(*contents, rental.ledger);
      // A controller on another machine would otherwise take the delete for a preemption.
      depot->write(rental.ledger);
    });
    settlement.attempt([&] { rescue_job(rental, interrupts); });
    if (known.is_borrowed) {
      settlement.is_held = true;
    } else {
      settle(rental, depot.get(), settlement, interrupts);
    }
  });
  return settlement;
}

}  // namespace tpu_run::cloud
