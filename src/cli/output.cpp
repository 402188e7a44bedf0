#include "tpu_run/cli/output.hpp"

#include <unistd.h>

#include <algorithm>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/file.hpp"

namespace tpu_run::cli {

void print(std::string_view bytes) {
  try {
    write_all(STDOUT_FILENO, bytes, "to stdout");
  } catch (const Error& error) {
    if (error.error_number() != EPIPE && error.error_number() != EIO) throw LateError(error);
  }
}

void print_line(std::string_view text) { print(one_line(text) + '\n'); }

void print_json(const Json& document) { print(pretty_json(document)); }

void print_table(const std::vector<Strings>& rows) {
  std::vector<std::size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column + 1 < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size() + 2);
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column)
      line += fmt::format("{:<{}}", one_line(row[column]), widths[column]);
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  print(text);
}

std::string cell(const Json& value) {
  return value.is_null()           ? "-"
         : value.is_number_float() ? fmt::format("{:.6g}", value.get<double>())
                                   : json_text(value);
}

}  // namespace tpu_run::cli
