#include "tpu_run/os/side_by_side.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/pipe.hpp"

namespace tpu_run {
namespace {

pid_t start(const std::function<void()>& task) {
  const pid_t parent = ::getpid();
  const pid_t pid = ::fork();
  if (pid < 0) throw os_error("start", "a process");
  if (pid > 0) return pid;
  // In a session of its own, it hears a Ctrl-C once, from us.
  ::setsid();
  die_with_parent(parent);
  const int null = ::open("/dev/null", O_WRONLY | O_CLOEXEC);
  ::dup2(null, STDOUT_FILENO);
  ::dup2(null, STDERR_FILENO);
  try {
    task();
  } catch (const std::exception&) {
    ::_exit(1);
  }
  ::_exit(0);
}

}  // namespace

std::optional<int> run_side_by_side(const std::vector<std::function<void()>>& tasks,
                                    std::size_t width) {
  SignalInbox signals({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD});
  std::optional<int> stopped_by;
  std::vector<pid_t> running;
  auto next = tasks.begin();
  while (true) {
    while (const auto signal = signals.take()) {
      if (signal == SIGCHLD) continue;
      stopped_by = signal;
      for (const pid_t pid : running) ::kill(pid, *signal);
    }
    std::erase_if(running, [](pid_t pid) { return ::waitpid(pid, nullptr, WNOHANG) != 0; });
    while (!stopped_by && next != tasks.end() && running.size() < width)
      running.push_back(start(*next++));
    if (running.empty()) return stopped_by;
    wait_readable({signals.fd()}, 3600);
  }
}

}  // namespace tpu_run
