#include "tpu_run/cloud/closing.hpp"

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

}  // namespace

void close_dossier(Rental& rental, const std::optional<Error>& failure) {
  const fs::path root = rental.ledger.run_dir;
  if (root.empty() || !fs::is_directory(root)) return;
  if (is_away(root) ||
      (is_dossier(root) && Dossier(root).observed_run().status == Status::crashed &&
       !fs::exists(root / kManifestFile))) {
    // While the machine may live, a later `cloud down` can still bring the rest home.
    if (rental.ledger.may_have_machines()) return rental.publish();
    log_warning("not all of the run came home; what did is sealed as crashed");
    abandon_remote(root);
  }
  if (!fs::exists(root / kRunFile)) seal_without_job(rental, failure);
  add_evidence(Dossier(root), {kCloudFolder}, [&] { rental.publish(); });
}

}  // namespace tpu_run::cloud
