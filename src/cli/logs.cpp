#include <array>
#include <limits>

#include "tpu_run/cli/command.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/dossier/dossier.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run::cli {
namespace {

/// A log that each new attempt replaces.
class FollowedLog {
 public:
  explicit FollowedLog(fs::path path) : path_(std::move(path)) {}

  void pass_on_news(const ChunkSink& sink) {
    const auto stamp = stamp_of(path_);
    if (fd_) offset_ = read_range(fd_.get(), offset_, kToEnd, sink);
    if (!stamp || stamp->inode == inode_) return;
    try {
      fd_ = open_regular_file(path_);
    } catch (const Error& error) {
      // A retry has just moved it into history.
      if (error.error_number() == ENOENT) return;
      throw;
    }
    inode_ = stamp->inode;
    offset_ = read_range(fd_.get(), 0, kToEnd, sink);
  }

 private:
  fs::path path_;
  Fd fd_;
  std::uint64_t inode_ = 0;
  std::uint64_t offset_ = 0;
};

int run(const Arguments& arguments) {
  const Dossier dossier(arguments.all("RUN").front());
  const auto record = dossier.stored_run();
  FollowedLog out(dossier.attempt_file(record, kStdoutFile));
  FollowedLog err(dossier.attempt_file(record, kStderrFile));
  std::string out_text;
  std::string err_text;
  const auto sink_for = [&](std::string& text) -> ChunkSink {
    if (arguments.json()) return [&text](std::string_view chunk) { text += chunk; };
    return print;
  };
  const auto is_over = [&] {
    // Asked first, so that the last lines are not missed.
    const bool over = !arguments.has("--follow") || !dossier.lock_state().held;
    out.pass_on_news(sink_for(out_text));
    err.pass_on_news(sink_for(err_text));
    return over;
  };
  wait_until(is_over, std::numeric_limits<double>::infinity());
  if (arguments.json()) print_json({{"stdout", out_text}, {"stderr", err_text}});
  if (arguments.has("--follow"))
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
