#include "tpu_run/os/signals.hpp"

#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

SignalInbox::SignalInbox(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) {
    struct sigaction current {};
    ::sigaction(signal, nullptr, &current);
    const bool under_nohup = signal == SIGHUP && current.sa_handler == SIG_IGN;
    if (!under_nohup) sigaddset(&set, signal);
  }
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  fd_ = Fd(::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK));
  if (!fd_) throw os_error("listen for", "signals");
}

SignalInbox SignalInbox::for_stop_requests() {
  return SignalInbox({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP});
}

std::optional<int> SignalInbox::take() {
  signalfd_siginfo info{};
  if (::read(fd_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  return static_cast<int>(info.ssi_signo);
}

void SignalInbox::set_fatal(bool fatal) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGINT);
  sigaddset(&set, SIGTERM);
  ::pthread_sigmask(fatal ? SIG_UNBLOCK : SIG_BLOCK, &set, nullptr);
}

void turn_write_signals_into_errors() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  // An ignored SIGCHLD, which exec passes on, would lose every child's exit status.
  std::signal(SIGCHLD, SIG_DFL);
}

void restore_default_signals() {
  for (int signal = 1; signal < SIGSYS; ++signal) std::signal(signal, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
}

void die_with_parent(int parent) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  // It may have died since the fork.
  if (::getppid() != parent) ::_exit(1);
}

std::string signal_name(int signal) {
  const char* name = ::sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

}  // namespace tpu_run
