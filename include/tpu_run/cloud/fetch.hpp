#pragma once

#include <memory>

#include "tpu_run/cloud/depot.hpp"
#include "tpu_run/launch/attempt.hpp"

namespace tpu_run::cloud {

/// Whether the dossier's ledger names a bucket. Asks nobody.
bool has_bucket(const fs::path& root);
/// Null without a bucket.
std::unique_ptr<Depot> depot_of(const Ledger& ledger, double patience_s);

/// The folder that the user means. For a run's address, that is `folder`, or one under runs/, and
/// the run is fetched into it. Throws Error.
fs::path folder_for(const std::string& folder_or_address,
                    const std::optional<fs::path>& folder = {});

/// Whether those that last had the run are known to be lost or deleted. Asks the cloud.
bool are_machines_gone(const Ledger& ledger);

/// Brings the ledger's dossier up to date from the bucket, and seals a run whose machines are gone.
/// `ledger` learns what the bucket knows. Returns whether the dossier has changed. `host` is the
/// ledger of the rental that it ran on, which is its own unless it was a guest.
bool catch_up(Depot& depot, const Depot::Contents& contents, Ledger& ledger, const Ledger& host);

/// As fetch_remote(), for any run: where its hosts do not answer, its bucket does.
Outcome fetch_run(const fs::path& root);
/// As follow_remote(), likewise. `meanwhile` is called as the dossier grows, and must return false.
void follow_run(const fs::path& root, const std::function<bool()>& meanwhile);
/// Also for a run that is home, and that another machine may have taken further.
Outcome fetch_latest(const fs::path& root);

/// Adds `cloud` to where a rented run stands, and what its controller is doing to `reason`.
void add_standing(const fs::path& root, Json& standing);

enum class Weights : std::uint8_t { last_checkpoint, all };
/// Returns how many bytes were stored elsewhere, and are now here. Throws Error.
std::uint64_t fetch_weights(const fs::path& root, Weights which);

}  // namespace tpu_run::cloud
