#include "tpu_run/os/process_tree.hpp"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/processes.hpp"

namespace tpu_run {

ProcessTree::ProcessTree(const KeptProgram& program) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw os_error("start", "the keeper");
  }
  socket_ = Fd(ends[0]);
  const Fd keeper_end(ends[1]);
  // If the keeper is killed, its orphans come to us.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  keeper_ = ::fork();
  if (keeper_ < 0) throw os_error("start", "the keeper");
  if (keeper_ == 0) run_keeper(program, keeper_end.get());
}

ProcessTree::~ProcessTree() {
  // The end of the socket is the keeper's order to kill. It holds the lock until that is done.
  const bool finished = all_gone();
  socket_.close();
  ::waitpid(keeper_, nullptr, finished ? 0 : WNOHANG);
}

void ProcessTree::update() {
  while (socket_) {
    KeeperReport report{};
    const auto count = ::recv(socket_.get(), &report, sizeof report, MSG_DONTWAIT);
    // A reset only says that the keeper left an order unread; its reports still follow.
    if (count < 0 && errno == ECONNRESET) continue;
    if (count < 0) return;
    if (count == 0) {
      sweep_without_keeper();
      return;
    }
    if (report.kind == KeeperReport::Kind::started) leader_ = report.value;
    if (report.kind == KeeperReport::Kind::start_failed) start_error_ = report.value;
    if (report.kind == KeeperReport::Kind::leader_exited)
      returncode_ = returncode_from(report.value);
    if (report.kind == KeeperReport::Kind::all_gone) socket_.close();
  }
}

void ProcessTree::order(KeeperOrder order) {
  ::send(socket_.get(), &order, sizeof order, MSG_NOSIGNAL);
}

void ProcessTree::sweep_without_keeper() {
  socket_.close();
  const auto none_left = [] {
    signal_descendants(::getpid(), SIGKILL);
    pid_t reaped = 0;
    while ((reaped = ::waitpid(-1, nullptr, WNOHANG)) > 0) {
    }
    return reaped < 0;
  };
  wait_until(none_left, 30);
}

}  // namespace tpu_run
