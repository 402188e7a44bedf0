#include "tpu_run/os/log.hpp"

// fmt has no static library in the distributions, so its compiled part lives here.
#include <fmt/format-inl.h>
#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "tpu_run/os/text.hpp"

template fmt::detail::thousands_sep_result<char> fmt::detail::thousands_sep_impl<char>(locale_ref);
template char fmt::detail::decimal_point_impl<char>(locale_ref);

namespace tpu_run {
namespace {

void write(spdlog::level::level_enum level, std::string_view label, std::string_view message) {
  static spdlog::logger logger = [] {
    spdlog::logger made("tpu-run", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%v");
    return made;
  }();
  logger.log(level, "{}: {}", label, one_line(message));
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
