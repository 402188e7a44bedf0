#include "tpu_run/cli/command.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/cloud/rental.hpp"
#include "tpu_run/dossier/standing.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/remote/remote.hpp"

namespace tpu_run::cli {
namespace {

int run(const Arguments& arguments) {
  const auto ledger = cloud::find_ledger(arguments.all("RUN").front());
  const auto root = cloud::nearby_run_dir(ledger);
  if (root.empty() || (!is_away(root) && !is_dossier(root)))
    throw Error("no job of this rental is on record, so there is nothing to fetch",
                fmt::format("`{}` ends it", cloud::down_command(ledger)));
  const auto status = fetch_remote(root, {.shows_output = false}).run.status;
  auto standing = describe_standing(Dossier(root));
  standing["status"] = status;
  arguments.json()
      ? print_json(standing)
      : print_line(fmt::format("{}: {}", to_string(status),
                               status == Status::running ? "all that it has written so far is home"
                                                         : "its evidence is home"));
  if (!ledger.is_gone())
    log_info(fmt::format("the rental goes on until its lifetime ends, or `{}`",
                         cloud::down_command(ledger)));
  return kExitYes;
}

}  // namespace

Command cloud_fetch_command() {
  return {"cloud fetch",
          "Bring a rental's evidence and checkpoints home, and leave it running",
          {{"RUN", "FOLDER", "the rental's dossier, or its id", false, true}},
          {"tpu-run cloud fetch runs/tpu"},
          run};
}

}  // namespace tpu_run::cli
