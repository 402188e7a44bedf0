#include "tpu_run/launch/stopper.hpp"

#include <fcntl.h>

#include <algorithm>
#include <csignal>

#include "tpu_run/launch/python.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/processes.hpp"

namespace tpu_run {
namespace {

// After a normal exit: a moment for a `tee` to flush, then a short wait for TERM to work.
constexpr double kLingerS = 0.05;
constexpr double kLeftoverGraceS = 1;
constexpr double kStackDumpS = 0.25;
constexpr double kUnkillableS = 30;

/// With PYTHONFAULTHANDLER, Python prints every thread's stack on SIGABRT, and then dies of it.
std::vector<ProcessInfo> pythons_that_dump(pid_t ancestor) {
  auto processes = descendants_of(ancestor);
  std::erase_if(processes, [](const ProcessInfo& process) {
    return !process.catches(SIGABRT) || !is_python_name(executable_of(process.pid));
  });
  return processes;
}

}  // namespace

void Stopper::request_stop(Stacks stacks) {
  if (std::exchange(requested_, true)) return;
  const Fd created(::open(stop_file_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
  const double now = monotonic_s();
  term_worker_at_ = now;
  kill_at_ = now + grace_;
  const auto pythons =
      stacks == Stacks::wanted ? pythons_that_dump(tree_.keeper()) : std::vector<ProcessInfo>{};
  if (!pythons.empty()) {
    // One that handles TERM may still save, so it has its grace first. TERM would just end the
    // others.
    const bool may_save = std::any_of(pythons.begin(), pythons.end(),
                                      [](const auto& python) { return python.catches(SIGTERM); });
    abort_at_ = may_save ? kill_at_ : now;
    if (!may_save) term_worker_at_ += kStackDumpS;
    kill_at_ += kStackDumpS;
  }
  advance();
}

void Stopper::kill() {
  requested_ = true;
  if (give_up_at_ == kNever) kill_at_ = 0;
  advance();
}

void Stopper::advance() {
  const double now = monotonic_s();
  if (tree_.returncode() && !std::exchange(worker_gone_, true)) {
    term_all_at_ = requested_ ? now : now + kLingerS;
    if (!requested_) kill_at_ = now + std::min(grace_, kLeftoverGraceS) + kLingerS;
  }
  const auto due = [&](double& at) { return now >= at && std::exchange(at, kNever) != kNever; };
  if (due(abort_at_)) abort_pythons();
  if (due(term_worker_at_)) tree_.order(KeeperOrder::term_leader);
  if (due(term_all_at_)) tree_.order(KeeperOrder::term_all);
  if (due(kill_at_)) {
    tree_.order(KeeperOrder::kill_all);
    give_up_at_ = now + kUnkillableS;
  }
  if (due(give_up_at_)) gave_up_ = true;
}

void Stopper::abort_pythons() const {
  for (const auto& python : pythons_that_dump(tree_.keeper())) abort_process(python.pid);
}

}  // namespace tpu_run
