#include "tpu_run/dossier/json_repair.hpp"

#include <cmath>
#include <cstdlib>

#include "tpu_run/os/json.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {
namespace {

constexpr std::size_t kEscapeBytes = 6;  // \uXXXX

bool starts_with_surrogate(std::string_view text, std::string_view third_digits) {
  return text.size() >= kEscapeBytes && (text.starts_with("\\ud") || text.starts_with("\\uD")) &&
         third_digits.find(text[3]) != std::string_view::npos;
}

void append_string(std::string& repaired, std::string_view literal) {
  while (!literal.empty()) {
    const bool high = starts_with_surrogate(literal, "89abAB");
    std::size_t length = literal.front() == '\\' ? 2 : 1;
    if (high && starts_with_surrogate(literal.substr(kEscapeBytes), "cdefCDEF")) {
      length = 2 * kEscapeBytes;
    } else if (high || starts_with_surrogate(literal, "cdefCDEF")) {
      repaired += "\\ufffd";
      literal.remove_prefix(kEscapeBytes);
      continue;
    }
    repaired += literal.substr(0, length);
    literal.remove_prefix(std::min(length, literal.size()));
  }
}

void append_word(std::string& repaired, const std::string& word) {
  char* end = nullptr;
  const double value = std::strtod(word.c_str(), &end);
  const bool non_finite = end == word.c_str() + word.size() && !std::isfinite(value);
  repaired += non_finite ? compact_json(json_number(value)) : word;
}

}  // namespace

std::string repair_json(std::string_view text) {
  std::string repaired;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    if (text[at] == '"') {
      end = end_of_json_string(text, at);
      append_string(repaired, text.substr(at, end - at));
    } else {
      end = std::clamp(text.find_first_of("\"{}[]:, \t", at), at + 1, text.size());
      const bool punctuation =
          std::string_view("{}[]:, \t").find(text[at]) != std::string_view::npos;
      if (punctuation) end = at + 1;
      append_word(repaired, std::string(text.substr(at, end - at)));
    }
  }
  return valid_utf8(repaired);
}

}  // namespace tpu_run
