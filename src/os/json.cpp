#include "tpu_run/os/json.hpp"

#include <cmath>
#include <limits>
#include <set>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/file.hpp"
#include "tpu_run/os/limits.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {
namespace {

// Our records hold what the user typed, some levels down.
constexpr int kMaxRecordDepth = 2 * kMaxJsonDepth;
// Three bytes of text can take a hundred of memory.
constexpr std::size_t kMaxValues = 20'000'000;
constexpr auto kReplaceInvalid = Json::error_handler_t::replace;

/// Why the text must not be given to the library; empty if it may.
std::string hazard_in(std::string_view text, int max_depth) {
  // The library takes a NUL for the end of its input.
  if (text.find('\0') != std::string_view::npos)
    return "is not valid JSON: it is binary, or UTF-16, not UTF-8";
  int depth = 0;
  std::size_t values = 0;
  for (std::size_t at = 0; at < text.size() && depth >= 0;) {
    const char c = text[at];
    const bool opens = c == '{' || c == '[';
    if (opens && ++depth > max_depth) return fmt::format("nests over {} deep", max_depth);
    if (c == '}' || c == ']') --depth;
    if ((opens || c == ',') && ++values > kMaxValues)
      return fmt::format("is over the limit of {} values", kMaxValues);
    at = c == '"' ? end_of_json_string(text, at) : at + 1;
  }
  return "";
}

/// nlohmann's SAX interface, since its parser lets repeated keys through.
struct KeyCheck {
  std::string problem;
  std::vector<std::set<std::string>> keys;

  static bool null() { return true; }
  static bool boolean(bool /*value*/) { return true; }
  static bool number_integer(std::int64_t /*value*/) { return true; }
  static bool number_unsigned(std::uint64_t /*value*/) { return true; }
  static bool number_float(double /*value*/, const std::string& /*text*/) { return true; }
  static bool string(std::string& /*value*/) { return true; }
  static bool binary(Json::binary_t& /*value*/) { return true; }
  static bool parse_error(std::size_t /*at*/, const std::string& /*token*/,
                          const Json::exception& /*error*/) {
    return false;
  }

  static bool start_array(std::size_t /*size*/) { return true; }
  static bool end_array() { return true; }

  bool start_object(std::size_t /*size*/) {
    keys.emplace_back();
    return true;
  }

  bool end_object() {
    keys.pop_back();
    return true;
  }

  bool key(std::string& name) {
    if (!keys.back().insert(name).second)
      problem = fmt::format("the key {} is given twice", compact_json(name));
    return problem.empty();
  }
};

Json parse_strictly(std::string_view text, const std::string& origin, int max_depth) {
  constexpr const char* kHint = "correct it, or restore it from a copy";
  const auto invalid = [&](std::string_view why) {
    return Error(fmt::format("{} is not valid JSON: {}", origin, why), kHint);
  };
  if (const auto hazard = hazard_in(text, max_depth); !hazard.empty())
    throw Error(fmt::format("{} {}", origin, hazard), kHint);
  try {
    if (KeyCheck check; !Json::sax_parse(text, &check) && !check.problem.empty())
      throw invalid(check.problem);
    return Json::parse(text);
  } catch (const Json::exception& exception) {
    // The library's message starts with its own error id, and may quote a secret as "last read".
    std::string_view why = exception.what();
    why.remove_prefix(why.find("] ") + 2);
    throw invalid(why.substr(0, why.find("; last read")));
  }
}

/// `at` itself where none starts, and npos for one that never ends.
std::size_t end_of_comment(std::string_view text, std::size_t at) {
  if (text.substr(at, 2) == "//") return std::min(text.find_first_of("\r\n", at), text.size());
  if (text.substr(at, 2) != "/*") return at;
  const auto close = text.find("*/", at + 2);
  return close == std::string_view::npos ? close : close + 2;
}

// Blanking, not erasing, keeps the lines and columns of later errors right.
void blank_comments_and_trailing_commas(std::string& text) {
  auto comma = std::string::npos;
  for (std::size_t at = 0; at < text.size();) {
    const char c = text[at];
    if (const auto end = end_of_comment(text, at); end != at) {
      if (end == std::string::npos) return;
      for (; at < end; ++at) text[at] = text[at] == '\n' ? '\n' : ' ';
      continue;
    }
    if ((c == '}' || c == ']') && comma != std::string::npos) text[comma] = ' ';
    if (!trim({&c, 1}).empty()) comma = c == ',' ? at : std::string::npos;
    at = c == '"' ? end_of_json_string(text, at) : at + 1;
  }
}

void append_canonical(std::string& text, const Json& value) {
  if (value.is_number_float()) {
    const auto digits = fmt::format("{}", value.get<double>());
    text += digits;
    if (digits.find_first_of(".e") == std::string::npos) text += ".0";
  } else if (value.is_structured()) {
    text += value.is_object() ? '{' : '[';
    for (auto item = value.begin(); item != value.end(); ++item) {
      if (item != value.begin()) text += ',';
      if (value.is_object()) text += canonical_json(item.key()) + ':';
      append_canonical(text, *item);
    }
    text += value.is_object() ? '}' : ']';
  } else {
    text += value.dump(-1, ' ', true, kReplaceInvalid);
  }
}

void flatten_into(std::map<std::string, Json>& leaves, std::uint64_t& name_bytes,
                  const std::string& name, const Json& value) {
  // A long key is repeated in the name of all that is below it.
  require_size("the text of all dotted names in a record", name_bytes += name.size(),
               kMaxRecordBytes, "shorten its keys");
  if (!value.is_object()) {
    leaves[name] = value;
    return;
  }
  for (const auto& [key, item] : value.items())
    flatten_into(leaves, name_bytes, name.empty() ? key : fmt::format("{}.{}", name, key), item);
}

}  // namespace

Json parse_json(std::string_view text, const std::string& origin) {
  return parse_strictly(text, origin, kMaxRecordDepth);
}

Json parse_typed_json(std::string text, const std::string& origin) {
  // An editor counts no column for it.
  if (constexpr std::string_view kBom = "\xEF\xBB\xBF"; text.starts_with(kBom))
    text.erase(0, kBom.size());
  blank_comments_and_trailing_commas(text);
  return parse_strictly(text, origin, kMaxJsonDepth);
}

Json read_json_object(const fs::path& path) {
  auto value = parse_json(read_file(path, kMaxRecordBytes), path);
  if (value.is_object()) return value;
  throw Error(fmt::format("{} is not a JSON object", path.string()), "restore it from a copy");
}

Json read_json_object_if_any(const fs::path& path) {
  return fs::exists(path) ? read_json_object(path) : Json::object();
}

Json try_parse_json(std::string_view text) {
  return Json::parse(hazard_in(text, kMaxRecordDepth).empty() ? text : "", nullptr, false);
}

Json try_read_json(const fs::path& path) {
  const auto stamp = stamp_of(path);
  return try_parse_json(stamp && stamp->size <= kMaxRecordBytes ? read_file_if_readable(path) : "");
}

std::string pretty_json(const Json& value) {
  return value.dump(2, ' ', false, kReplaceInvalid) + '\n';
}

std::string compact_json(const Json& value) { return value.dump(-1, ' ', false, kReplaceInvalid); }

std::string valid_utf8(std::string_view bytes) {
  return Json::parse(compact_json(bytes)).get<std::string>();
}

std::string canonical_json(const Json& value) {
  std::string text;
  append_canonical(text, value);
  return text;
}

Json json_number(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return value;
}

std::optional<double> number_from_json(const Json& value) {
  using Limits = std::numeric_limits<double>;
  if (value.is_number()) return value.get<double>();
  if (!value.is_string()) return std::nullopt;
  const auto& text = value.get_ref<const std::string&>();
  if (text == "NaN") return Limits::quiet_NaN();
  if (text == "Infinity") return Limits::infinity();
  if (text == "-Infinity") return -Limits::infinity();
  return std::nullopt;
}

std::string json_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : compact_json(value);
}

const Json& member(const Json& object, std::string_view key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::map<std::string, Json> flatten_objects(const Json& value) {
  std::map<std::string, Json> leaves;
  std::uint64_t name_bytes = 0;
  if (value.is_object()) flatten_into(leaves, name_bytes, "", value);
  return leaves;
}

std::size_t end_of_json_string(std::string_view text, std::size_t quote) {
  for (auto at = text.find('"', quote + 1); at != std::string_view::npos;
       at = text.find('"', at + 1)) {
    const auto backslashes = at - 1 - text.find_last_not_of('\\', at - 1);
    if (backslashes % 2 == 0) return at + 1;
  }
  return text.size();
}

}  // namespace tpu_run
