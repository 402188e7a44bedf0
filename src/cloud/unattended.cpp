#include "tpu_run/cloud/unattended.hpp"

#include "tpu_run/cloud/rental.hpp"
#include "tpu_run/dossier/names.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run::cloud {

std::vector<Ledger> unattended_rentals(const std::optional<fs::path>& root) {
  std::vector<Ledger> ledgers;
  try {
    Strings damaged;
    ledgers = open_ledgers(damaged);
  } catch (const Error&) {
    return {};  // With no home there is no ledger.
  }
  std::erase_if(ledgers, [&](const Ledger& ledger) {
    std::error_code gone;
    const bool has_run = !root || fs::equivalent(*root, ledger.run_dir, gone) ||
                         fs::equivalent(*root, ledger.guest_dir, gone);
    return !has_run || !ledger.may_have_machines() ||
           probe_lock(private_folder(ledger.id) / kLockFile).held;
  });
  return ledgers;
}

void mention_unattended_rentals(const std::optional<fs::path>& root) {
  for (const auto& ledger : unattended_rentals(root)) {
    if (ledger.is_overdue(unix_time_s())) continue;
    log_warning(fmt::format(
        "the {} rented in {} may still be billing{}; `{}` ends it", ledger.accelerator,
        ledger.project,
        ledger.is_held || !ledger.has_job
            ? ""
            : fmt::format(", and has no controller; `{}` takes it up", resume_command(ledger)),
        down_command(ledger)));
  }
}

std::optional<fs::path> orphaned_run() {
  Strings folders;
  for (const auto& ledger : unattended_rentals()) {
    const fs::path folder = nearby_run_dir(ledger);
    if (!ledger.is_held && !folder.empty() && folder.is_relative()) folders.push_back(folder);
  }
  if (folders.empty()) return std::nullopt;
  if (folders.size() > 1)
    throw Error("several runs have lost their controller: " + list_briefly(folders),
                "resume each by its --run-dir");
  log_info(fmt::format("{} has lost its controller", folders.front()));
  return folders.front();
}

}  // namespace tpu_run::cloud
