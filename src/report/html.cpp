#include "tpu_run/report/html.hpp"

#include "tpu_run/os/json.hpp"

namespace tpu_run::report {

constexpr std::size_t kMostTextBytes = 2000;

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char c : valid_utf8(text.substr(0, kMostTextBytes))) {
    if (std::string_view("<>&\"'").find(c) != std::string_view::npos) {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    } else {
      escaped += static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t' ? ' ' : c;
    }
  }
  return text.size() > kMostTextBytes ? escaped + "…" : escaped;
}

}  // namespace tpu_run::report
