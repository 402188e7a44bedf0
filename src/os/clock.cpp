#include "tpu_run/os/clock.hpp"

#include <array>
#include <ctime>

namespace tpu_run {

std::string format_utc(double unix_time, const char* format) {
  const auto whole = static_cast<std::time_t>(unix_time);
  std::tm parts{};
  gmtime_r(&whole, &parts);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), format, &parts)};
}

}  // namespace tpu_run
