#include "tpu_run/remote/serve/setup.hpp"

#include <fcntl.h>

#include "tpu_run/launch/stopper.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/pipe.hpp"
#include "tpu_run/os/process_tree.hpp"
#include "tpu_run/os/subprocess.hpp"

namespace tpu_run {
namespace {

constexpr const char* kLogNote = "setup.log";
constexpr double kGraceS = 2;
constexpr const char* kAdvice = "mend \"setup\", then launch again";

class SetupRun {
 public:
  SetupRun(const Job& job, const Ticket& ticket, const Secrets& secrets, SignalInbox& signals)
      : job_(job),
        ticket_(ticket),
        secrets_(secrets),
        signals_(signals),
        log_(open_file(ticket.setup_log(), O_WRONLY | O_CREAT | O_TRUNC)),
        deadline_(monotonic_s() + job.setup_timeout) {}

  void run(const std::string& line) {
    const auto shown = secrets_.mask(line);
    append(fmt::format("$ {}\n", shown));
    const TempFolder scratch("tpu-run-setup");
    auto output = Pipe::unnamed();
    // The line may hold a secret, and anyone can read a process's arguments.
    KeptProgram program{"/bin/sh",           {"sh", "-ec", "eval \"$TPU_RUN_SETUP\""},
                        own_variables(),     output.writer.get(),
                        output.writer.get(), -1,
                        scratch.path()};
    std::erase_if(program.variables,
                  [](const auto& entry) { return entry.first.starts_with("TPU_RUN_"); });
    program.variables["TPU_RUN_SETUP"] = line;
    program.variables["TPU_RUN_PLATFORM"] = job_.config.at("platform");
    for (const auto& [name, value] : member(job_.config, "env").items())
      program.variables[name] = value;
    ProcessTree tree(program);
    output.writer.close();
    const auto interruption = watch(tree, output, scratch.path());
    if (signalled_) throw StoppedEarly();
    if (interruption)
      throw SetupFailed(
          fmt::format("setup took more than {}, in: {}", human_duration(job_.setup_timeout), shown),
          "raise setup_timeout");
    if (tree.returncode() == 0) return;
    const CommandResult result{.err = read_tail(ticket_.setup_log(), 300)};
    throw SetupFailed(fmt::format("setup failed with code {}: {}", tree.returncode().value_or(127),
                                  result.last_error_line()),
                      kAdvice);
  }

 private:
  /// True if we cut it short.
  bool watch(ProcessTree& tree, Pipe& output, const fs::path& scratch) {
    Stopper stopper(tree, kGraceS, scratch / "stop");
    StreamMask mask(secrets_);
    std::vector<char> buffer(64U << 10U);
    bool cut_short = false;
    while ((!tree.all_gone() && !stopper.gave_up()) || is_readable(output.reader.get())) {
      const double until =
          cut_short ? stopper.next_deadline() : std::min(deadline_, stopper.next_deadline());
      wait_readable({output.reader.get(), tree.fd(), signals_.fd()}, until - monotonic_s());
      append(mask.feed(output.read(buffer)));
      signalled_ = signals_.take().has_value() || signalled_;
      cut_short = signalled_ || monotonic_s() >= deadline_;
      if (cut_short) stopper.request_stop(Stopper::Stacks::not_needed);
      tree.update();
      stopper.advance();
    }
    append(mask.finish());
    return cut_short;
  }

  void append(std::string_view bytes) const { write_all(log_.get(), bytes, ticket_.setup_log()); }

  const Job& job_;
  const Ticket& ticket_;
  const Secrets& secrets_;
  SignalInbox& signals_;
  Fd log_;
  double deadline_;
  bool signalled_ = false;
};

}  // namespace

std::string set_up_once(const Job& job, const Workspace& workspace, const Ticket& ticket,
                        const Secrets& secrets, SignalInbox& signals) {
  if (read_file_if_readable(workspace.note(kSetupNote)) == job.setup_content)
    return read_file_if_readable(workspace.note(kLogNote));
  // Half a setup undoes the one before.
  fs::remove(workspace.note(kSetupNote));
  SetupRun setup(job, ticket, secrets, signals);
  for (const auto& line : job.setup) setup.run(line);
  auto log = read_file(ticket.setup_log());
  AtomicFiles notes(workspace.folder().parent_path());
  notes.add(workspace.note(kLogNote).filename(), log);
  notes.add(workspace.note(kSetupNote).filename(), job.setup_content);
  notes.commit();
  return log;
}

}  // namespace tpu_run
