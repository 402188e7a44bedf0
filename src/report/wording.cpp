#include "tpu_run/report/wording.hpp"

#include <cmath>

namespace tpu_run::report {
namespace {

std::string with_commas(std::string number) {
  const auto first_digit = number.find_first_of("0123456789");
  if (first_digit == std::string::npos) return number;
  for (auto at = std::min(number.find('.'), number.size()); at > first_digit + 3; at -= 3)
    number.insert(at - 3, 1, ',');
  return number;
}

}  // namespace

std::string whole(double number) { return with_commas(fmt::format("{:.0f}", number)); }

std::string counted(double number, std::string_view noun) {
  return fmt::format("{} {}{}", whole(number), noun, number == 1 ? "" : "s");
}

std::string rounded(double number) {
  if (!std::isfinite(number)) return json_text(json_number(number));
  const double size = std::abs(number);
  return size >= 1000 && size < 1e9 ? whole(number) : fmt::format("{:.4g}", number);
}

std::string money(double dollars) {
  return dollars > 0 && dollars < 0.005 ? "<$0.01"
                                        : '$' + with_commas(fmt::format("{:.2f}", dollars));
}

std::string duration(double seconds) {
  return seconds > 0 && seconds < 0.1 ? fmt::format("{:.3g}ms", seconds * 1000)
                                      : human_duration(seconds);
}

std::string in_words(Status status) { return replace_all(to_string(status), "_", " "); }

std::string where_it_ran(const Story& story) {
  const auto& job = story.last_job();
  const auto& platform = job.run.platform;
  if (platform.empty()) return "an unknown platform";
  const auto hardware = job.hardware();
  const bool is_shown = platform == "cpu" || story.is_proven(platform == "tpu" ? "tpu" : "backend");
  return fmt::format("{}{}{}", platform, is_shown ? "" : ", unproven",
                     hardware.empty() ? "" : fmt::format(" ({})", hardware));
}

}  // namespace tpu_run::report
