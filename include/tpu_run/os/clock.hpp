#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

namespace tpu_run {

/// Seconds on a clock that never jumps; only differences mean anything.
inline double monotonic_s() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline double unix_time_s() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

/// A moment in UTC, in strftime's notation.
std::string format_utc(double unix_time, const char* format = "%Y-%m-%dT%H:%M:%SZ");

/// Waits for a change that the kernel cannot announce. False if `seconds` passed first.
template <class Condition>
bool wait_until(const Condition& condition, double seconds) {
  const double start = monotonic_s();
  while (!condition()) {
    const double waited = monotonic_s() - start;
    if (waited >= seconds) return false;
    std::this_thread::sleep_for(std::chrono::duration<double>(std::clamp(waited / 8, 0.001, 0.1)));
  }
  return true;
}

}  // namespace tpu_run
