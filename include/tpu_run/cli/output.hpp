#pragma once

#include <string_view>
#include <vector>

#include "tpu_run/os/json.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run::cli {

// Results, on stdout. A reader that has gone away is no error.
void print(std::string_view bytes);
void print_line(std::string_view text);
void print_json(const Json& document);
/// Columns as wide as their widest cell.
void print_table(const std::vector<Strings>& rows);
/// A value for a table: "-" for null, and floats to six digits.
std::string cell(const Json& value);

}  // namespace tpu_run::cli
