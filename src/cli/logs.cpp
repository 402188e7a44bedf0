#include <limits>

#include "tpu_run/cli/command.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/cloud/fetch.hpp"
#include "tpu_run/cloud/rental.hpp"
#include "tpu_run/dossier/dossier.hpp"
#include "tpu_run/dossier/followed_log.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/remote/remote.hpp"

namespace tpu_run::cli {
namespace {

void fetch_if_reachable(const Dossier& dossier) {
  try {
    if (dossier.is_away()) cloud::fetch_run(dossier.root());
  } catch (const StillAway& away) {
    if (away.signal) throw;
    log_warning(fmt::format("{}; this is only what was fetched before", away.what()));
  }
}

int run(const Arguments& arguments) {
  const Dossier dossier(cloud::folder_for(arguments.all("RUN").front()));
  const bool follows = arguments.has("--follow");
  if (!follows) fetch_if_reachable(dossier);
  const auto record = dossier.stored_run();
  const auto place_of = [&](const char* name) {
    return dossier.is_away() ? dossier.root() / name : dossier.attempt_file(record, name);
  };
  FollowedLog out(place_of(kStdoutFile));
  FollowedLog err(place_of(kStderrFile));
  std::string out_text;
  std::string err_text;
  const auto pass_on_news = [&] {
    for (const auto& stream : {std::pair{&out, &out_text}, {&err, &err_text}}) {
      stream.first->look([&](int fd, std::uint64_t from, std::uint64_t to) {
        read_range(fd, from, to, [&](std::string_view chunk) {
          arguments.json() ? void(*stream.second += chunk) : print(chunk);
        });
      });
    }
    return false;
  };
  const auto is_over = [&] {
    // Asked first, so that the last lines are not missed.
    const bool over =
        !follows || (!dossier.lock_state().held && !cloud::controller_of(dossier.root()));
    // With no launcher here to mirror the run, we do.
    if (follows && over && dossier.is_away()) cloud::follow_run(dossier.root(), pass_on_news);
    pass_on_news();
    return over;
  };
  wait_until(is_over, std::numeric_limits<double>::infinity());
  if (arguments.json()) print_json({{"stdout", out_text}, {"stderr", err_text}});
  if (follows)
    log_info(fmt::format("the run is over: {}", to_string(dossier.observed_run().status)));
  return kExitYes;
}

}  // namespace

Command logs_command() {
  return {"logs",
          "Print a job's output: its stdout, then its stderr",
          {{"RUN", "FOLDER", "the run", false, true},
           {"-f,--follow", "", "go on until the run is over"}},
          {"tpu-run logs -f runs/first"},
          run};
}

}  // namespace tpu_run::cli
