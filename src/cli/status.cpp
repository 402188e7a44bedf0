#include "tpu_run/cli/command.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/cloud/fetch.hpp"
#include "tpu_run/cloud/unattended.hpp"
#include "tpu_run/dossier/standing.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/remote/remote.hpp"

namespace tpu_run::cli {
namespace {

Strings row_for(const Json& standing) {
  const auto field = [&](const char* key) { return cell(member(standing, key)); };
  const auto wall_s = number_from_json(member(standing, "wall_s"));
  return {field("run_dir"),
          field("status"),
          field("platform"),
          field("last_step") + (field("target_step") == "-" ? "" : "/" + field("target_step")),
          field("last_loss"),
          field("checkpoint_step"),
          wall_s ? human_duration(*wall_s) : "-",
          field("attempt")};
}

void print_standings(const Json& standings) {
  std::vector<Strings> rows{
      {"RUN", "STATUS", "PLATFORM", "STEP", "LOSS", "SAVED", "TIME", "ATTEMPT"}};
  for (const auto& standing : standings) rows.push_back(row_for(standing));
  print_table(rows);
}

/// Asks the run's hosts first, if it is away.
Json current_standing(const Dossier& dossier) {
  auto news = Json::object();
  try {
    if (dossier.is_away() && cloud::fetch_run(dossier.root()).run.status == Status::running)
      news = {{"status", Status::running}, {"reason", ""}};
  } catch (const StillAway& away) {
    if (away.signal) throw;
    news = {{"status", "unknown"}, {"reason", away.what()}};
  }
  auto standing = describe_standing(dossier);
  standing.update(news);
  cloud::add_standing(dossier.root(), standing);
  return standing;
}

int show_one(const Dossier& dossier, bool as_json) {
  const auto standing = current_standing(dossier);
  if (as_json) {
    print_json(standing);
    return kExitYes;
  }
  print_standings(Json::array({standing}));
  if (!json_text(standing["reason"]).empty()) print_line(json_text(standing["reason"]));
  if (standing["status"] == "unknown") {
    log_hint(
        fmt::format("this is as far as it was fetched; if its host is gone for good: tpu-run stop "
                    "--host-is-gone {}",
                    dossier.quoted()));
  } else if (standing["status"] != "running" && standing["status"] != "completed" &&
             !member(standing, "checkpoint_step").is_null()) {
    if (member(member(standing, "cloud"), "is_controlled") != true)
      log_hint(fmt::format("go on with `tpu-run {} --resume --run-dir {}`",
                           standing.contains("cloud") ? "cloud run" : "launch", dossier.quoted()));
  }
  return kExitYes;
}

int run(const Arguments& arguments) {
  cloud::mention_unattended_rentals(arguments.get("RUN"));
  if (const auto folder = arguments.get("RUN"))
    return show_one(Dossier(cloud::folder_for(*folder)), arguments.json());
  auto standings = Json::array();
  for (const auto& dossier : list_runs()) {
    try {
      standings.push_back(current_standing(dossier));
    } catch (const StillAway&) {
      throw;
    } catch (const std::exception& exception) {
      standings.push_back({{"run_dir", dossier.root().string()},
                           {"status", "unreadable"},
                           {"reason", as_error(exception).what()}});
    }
  }
  if (arguments.json()) {
    print_json({{"runs", standings}});
  } else if (standings.empty()) {
    log_info("there is no run under runs/; start one with `tpu-run launch --platform cpu`");
  } else {
    print_standings(standings);
  }
  return kExitYes;
}

}  // namespace

Command status_command() {
  return {"status",
          "Show where one run stands, or all under runs/",
          {{"RUN", "FOLDER", "the run, or its gs:// address"}},
          {"tpu-run status", "tpu-run status runs/first --json"},
          run};
}

}  // namespace tpu_run::cli
