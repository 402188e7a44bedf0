#include "tpu_run/cli/command.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/cloud/fetch.hpp"
#include "tpu_run/cloud/rental.hpp"
#include "tpu_run/dossier/elsewhere.hpp"
#include "tpu_run/dossier/standing.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/remote/remote.hpp"

namespace tpu_run::cli {
namespace {

fs::path fetch_into_folder(const Arguments& arguments) {
  const auto given = arguments.all("RUN").front();
  if (bucket::is_address(given)) return cloud::folder_for(given, arguments.get("--run-dir"));
  if (arguments.has("--run-dir"))
    throw Error("--run-dir is for a run that is given by its address", "leave it out");
  const auto ledger = cloud::find_ledger(given);
  fs::path root = cloud::nearby_run_dir(ledger);
  if (root.empty() || (!is_away(root) && !is_dossier(root) && ledger.address.empty()))
    throw Error("no job of this rental is on record, so there is nothing to fetch",
                fmt::format("`{}` ends it", cloud::down_command(ledger)));
  cloud::fetch_latest(root);
  return root;
}

int run(const Arguments& arguments) {
  const Dossier dossier(fetch_into_folder(arguments));
  const auto& root = dossier.root();
  if (arguments.has("--checkpoint") || arguments.has("--all")) {
    const auto bytes = cloud::fetch_weights(
        root, arguments.has("--all") ? cloud::Weights::all : cloud::Weights::last_checkpoint);
    log_info(fmt::format("fetched {} of weights", human_bytes(bytes)));
  } else if (!stored_elsewhere(root).empty()) {
    log_info("the weights stay in the bucket; --checkpoint brings the last checkpoint");
  }
  auto standing = describe_standing(dossier);
  if (dossier.is_away()) standing["status"] = Status::running;
  arguments.json()
      ? print_json(standing)
      : print_line(fmt::format("{}: {} is in {}", cell(standing["status"]),
                               dossier.is_away() ? "its evidence so far" : "its evidence",
                               root.string()));
  if (const auto ledger = cloud::find_ledger(root); !ledger.is_gone())
    log_info(fmt::format("`{}` ends the rental, or proves that it has ended",
                         cloud::down_command(ledger)));
  return kExitYes;
}

}  // namespace

Command cloud_fetch_command() {
  return {
      "cloud fetch",
      "Bring a run's evidence home, from its hosts or its bucket, and leave it running",
      {{"RUN", "FOLDER", "the dossier, the rental's id, or the run's gs:// address", false, true},
       {"--checkpoint", "", "bring the last checkpoint from the bucket too"},
       {"--all", "", "bring every checkpoint"},
       {"--run-dir", "FOLDER", "where an address goes; under runs/ by default"}},
      {"tpu-run cloud fetch runs/tpu --checkpoint",
       "tpu-run cloud fetch gs://my-bucket/runs/tpu-0123456789ab"},
      run};
}

}  // namespace tpu_run::cli
