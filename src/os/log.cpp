#include "tpu_run/os/log.hpp"

// fmt has no static library in the distributions, so its compiled part lives here.
#include <fmt/format-inl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <unistd.h>

#include "tpu_run/os/environment.hpp"
#include "tpu_run/os/text.hpp"

template fmt::detail::thousands_sep_result<char> fmt::detail::thousands_sep_impl<char>(locale_ref);
template char fmt::detail::decimal_point_impl<char>(locale_ref);

namespace tpu_run {
namespace {

bool wants_colour() {
  static const bool kAllowed = [] {
    const auto variables = own_variables();
    return variable(variables, "NO_COLOR").empty() &&
           !contains(Strings{"", "dumb"}, variable(variables, "TERM"));
  }();
  // Asked each time, since --detach takes stderr away.
  return kAllowed && ::isatty(STDERR_FILENO) == 1;
}

void write(spdlog::level::level_enum level, std::string_view label, std::string_view message) {
  static spdlog::logger logger = [] {
    spdlog::logger made("tpu-run", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%v");
    return made;
  }();
  if (level >= spdlog::level::warn && wants_colour()) {
    const auto* colour = level == spdlog::level::err ? "\033[1;31m" : "\033[1;33m";
    logger.log(level, "{}{}:\033[0m {}", colour, label, one_line(message));
  } else {
    logger.log(level, "{}: {}", label, one_line(message));
  }
}

}  // namespace

void log_info(std::string_view message) { write(spdlog::level::info, "tpu-run", message); }
void log_warning(std::string_view message) { write(spdlog::level::warn, "warning", message); }
void log_hint(std::string_view message) { write(spdlog::level::info, "hint", message); }

void log_error(const Error& error) {
  write(spdlog::level::err, "error", error.what());
  if (!error.hint().empty()) log_hint(error.hint());
}

}  // namespace tpu_run
