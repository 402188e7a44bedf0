#include "tpu_run/os/keeper.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "tpu_run/os/pipe.hpp"
#include "tpu_run/os/processes.hpp"
#include "tpu_run/os/signals.hpp"

namespace tpu_run {
namespace {

using Kind = KeeperReport::Kind;

// A process may fork between our listing and our signal, so KILL is repeated.
constexpr double kKillAgainS = 0.01;

void report(int socket, Kind kind, int value = 0) {
  const KeeperReport message{kind, value};
  ::send(socket, &message, sizeof message, MSG_NOSIGNAL);
}

void close_all_but(std::array<int, 2> kept) {
  std::sort(kept.begin(), kept.end());
  unsigned first = STDERR_FILENO + 1;
  for (const int fd : kept) {
    if (fd < 0) continue;
    ::close_range(first, fd - 1, 0);
    first = fd + 1;
  }
  ::closefrom(static_cast<int>(first));
}

[[noreturn]] void become_program(const KeptProgram& program, int socket, pid_t keeper) {
  ::setsid();
  die_with_parent(keeper);
  report(socket, Kind::started, ::getpid());
  if (program.start_stopped) ::raise(SIGSTOP);
  restore_default_signals();
  auto arguments = program.arguments;
  auto assignments = as_assignments(program.variables);
  // With a full path, execvpe searches nothing; it hands a script with no #! line to the shell.
  ::execvpe(program.executable.c_str(), c_strings(arguments).data(), c_strings(assignments).data());
  report(socket, Kind::start_failed, errno);
  ::_exit(127);
}

/// False once no child is left.
bool reap(int socket, pid_t& leader) {
  int status = 0;
  pid_t pid = 0;
  while ((pid = ::waitpid(-1, &status, WNOHANG)) > 0) {
    if (pid != leader) continue;
    report(socket, Kind::leader_exited, status);
    leader = 0;
  }
  return pid == 0;
}

/// True if the parent died first.
bool keep(int socket, pid_t leader, SignalInbox& children) {
  bool orphaned = false;
  bool killing = false;
  while (reap(socket, leader)) {
    if (killing) signal_descendants(::getpid(), SIGKILL);
    wait_readable({children.fd(), orphaned ? -1 : socket}, killing ? kKillAgainS : 3600);
    children.take();
    KeeperOrder order{};
    const auto count = ::recv(socket, &order, sizeof order, MSG_DONTWAIT);
    if (count < 0 && errno == EAGAIN) continue;
    orphaned = count <= 0;
    if (orphaned || order == KeeperOrder::kill_all) {
      killing = true;
      if (leader != 0) ::kill(-leader, SIGKILL);
    } else if (order == KeeperOrder::term_all) {
      signal_descendants(::getpid(), SIGTERM);
      signal_descendants(::getpid(), SIGCONT);
    } else if (leader != 0) {
      ::kill(leader, SIGTERM);
      ::kill(-leader, SIGCONT);
    }
  }
  return orphaned;
}

}  // namespace

void run_keeper(const KeptProgram& program, int socket) {
  // Out of the terminal's session and under another name, Ctrl-C and `pkill tpu-run` miss it.
  ::setsid();
  ::prctl(PR_SET_NAME, "tpu-keeper");
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  ::dup2(::open("/dev/null", O_RDONLY), STDIN_FILENO);
  ::dup2(program.stdout_fd, STDOUT_FILENO);
  ::dup2(program.stderr_fd, STDERR_FILENO);
  close_all_but({socket, program.lock_fd});
  SignalInbox children({SIGCHLD});
  const pid_t keeper = ::getpid();
  const pid_t leader = ::fork();
  if (leader == 0) become_program(program, socket, keeper);
  if (leader < 0) report(socket, Kind::start_failed, errno);
  if (keep(socket, leader, children)) {
    std::error_code ignored;
    fs::remove_all(program.scratch, ignored);
  }
  report(socket, Kind::all_gone);
  ::_exit(0);
}

}  // namespace tpu_run
