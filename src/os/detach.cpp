#include "tpu_run/os/detach.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <csignal>

#include <array>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/pipe.hpp"
#include "tpu_run/os/processes.hpp"
#include "tpu_run/os/signals.hpp"

namespace tpu_run {

Detachment::Detachment(Signals signals) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw os_error("create", "a pipe");
  const Fd reader(ends[0]);
  released_ = Fd(ends[1]);
  const pid_t child = ::fork();
  if (child < 0) throw os_error("start", "a background process");
  if (child == 0) {
    ::setsid();
    return;
  }
  released_.close();
  if (signals == Signals::passed_on) {
    auto inbox = SignalInbox({SIGINT, SIGTERM});
    while (!is_readable(reader.get())) {
      wait_readable({reader.get(), inbox.fd()}, 1);
      if (const auto signal = inbox.take()) ::kill(child, *signal);
    }
  }
  int status = 0;
  if (char byte = 0; ::read(reader.get(), &byte, 1) != 1) ::waitpid(child, &status, 0);
  const int returncode = returncode_from(status);
  exit_code_ = returncode < 0 ? 128 - returncode : returncode;
}

void Detachment::release() {
  if (!released_) return;
  const auto null = open_file("/dev/null", O_RDWR);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::dup2(null.get(), fd);
  std::ignore = ::write(released_.get(), "+", 1);
  released_.close();
}

}  // namespace tpu_run
