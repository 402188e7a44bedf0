// `cloud run` and `cloud up`, which differ only in what they do with the machine.
#include "tpu_run/cli/cloud_output.hpp"
#include "tpu_run/cli/shared_options.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/os/terminal.hpp"

namespace tpu_run::cli {
namespace {

std::vector<Option> rental_options() {
  return {{"--run-dir", "FOLDER", "the dossier; a new one under runs/ by default"},
          {"-y,--yes", "", "accept the price without being asked"},
          {"--dry-run", "", "show the plan, the price and the gcloud commands; needs no login"}};
}

void confirm(const cloud::Order& order, bool accepted) {
  for (const auto& row : describe_order(order)) log_info(fmt::format("{:<9} {}", row[0], row[1]));
  if (accepted) return;
  const auto most = cloud::dollars(order.worst_cost());
  const auto answer = ask_yes_or_no(fmt::format("Spend up to {}?", most));
  if (!answer)
    throw Error(fmt::format("this can cost {}, and there is no terminal to confirm it on", most),
                "add --yes");
  if (!*answer) throw Error("the price was not accepted, and nothing was rented", "");
}

int rent(const Arguments& arguments, cloud::Purpose purpose, bool as_json) {
  const cloud::Proposal proposal({.sources = config_sources(arguments),
                                  .run_dir = arguments.get("--run-dir"),
                                  .recovery = arguments.get("--recovery")},
                                 purpose);
  if (arguments.has("--dry-run")) {
    print_proposal(proposal, arguments.json());
    return kExitYes;
  }
  return report_settlement(
      cloud::rent(proposal, [&] { confirm(proposal.order, arguments.has("--yes")); }), as_json);
}

int run(const Arguments& arguments) {
  for (const auto* flag : {"--detach", "--resume", "--keep", "--on"}) {
    if (!arguments.has(flag)) continue;
    throw Error(fmt::format("this release has no `cloud run {}`", flag),
                "a rental runs one new job, in the foreground; `tpu-run cloud up` holds a TPU");
  }
  return rent(arguments, cloud::Purpose::run_job, arguments.json() || !stdout_is_terminal());
}

int up(const Arguments& arguments) {
  return rent(arguments, cloud::Purpose::hold, arguments.json());
}

}  // namespace

Command cloud_run_command() {
  auto options = job_options(rental_options());
  options.insert(options.end(),
                 {{"--recovery", "FILE", "carry the recovery.json from a check of this source"},
                  {"--detach", "", "not in this release"},
                  {"--resume", "", "not in this release"},
                  {"--keep", "DURATION", "not in this release"},
                  {"--on", "RENTAL", "not in this release"}});
  return {
      "cloud run", "Rent a TPU, run one job, fetch its evidence, delete the TPU and prove it",
      options,     {"tpu-run cloud run --dry-run", "tpu-run cloud run --yes -- python3 train.py"},
      run,         "the job's command; without one, a built-in job runs"};
}

Command cloud_up_command() {
  return {"cloud up",
          "Rent a TPU, and hold it until `cloud down` or the end of its lifetime",
          config_options(rental_options()),
          {"tpu-run cloud up --run-dir runs/tpu --set cloud.lifetime=2h"},
          up};
}

}  // namespace tpu_run::cli
