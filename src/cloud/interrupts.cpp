#include "tpu_run/cloud/interrupts.hpp"

#include <csignal>

#include "tpu_run/os/pipe.hpp"

namespace tpu_run::cloud {

int Interrupts::count() {
  while (const auto signal = inbox_.take()) add(signal);
  const std::lock_guard lock(mutex_);
  return count_;
}

std::optional<int> Interrupts::first() { return count() > 0 ? first_ : std::nullopt; }

bool Interrupts::has_any() {
  const std::lock_guard lock(mutex_);
  return count_ > 0;
}

int Interrupts::count_typed() {
  count();
  const std::lock_guard lock(mutex_);
  return typed_;
}

void Interrupts::add(std::optional<int> signal) {
  // A suspended controller would leave the meter running.
  if (!signal || signal == SIGTSTP) return;
  const std::lock_guard lock(mutex_);
  if (count_++ == 0) first_ = signal;
  if (signal == SIGINT || signal == SIGQUIT) ++typed_;
}

void Interrupts::pause(double seconds) {
  count();
  wait_readable({inbox_.fd()}, seconds);
}

void Interrupts::require_none() {
  if (const auto signal = first()) throw Error("stopped by " + signal_name(*signal), "");
}

CallLimits Interrupts::limits(int allowed) {
  return {.give_up = [this, most = count() + allowed] { return count() > most; }};
}

}  // namespace tpu_run::cloud
