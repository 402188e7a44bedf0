#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "tpu_run/os/json_conversions.hpp"

namespace tpu_run {

using Json = nlohmann::json;

/// Of what users and jobs write; our records get twice that. Copying could overflow the stack.
constexpr int kMaxJsonDepth = 64;

/// Strict JSON. Throws Error, naming `origin`, the line and the column. Repeated keys are refused.
Json parse_json(std::string_view text, const std::string& origin);
/// The same with comments, trailing commas and a BOM, as people type and editors save.
Json parse_typed_json(std::string text, const std::string& origin);
Json read_json_object(const std::filesystem::path& path);
/// An empty object where there is no such file.
Json read_json_object_if_any(const std::filesystem::path& path);
/// For what may be torn, or from a stranger: a value that is_discarded(), and has no members,
/// stands for what is missing, not JSON, or past a limit.
Json try_parse_json(std::string_view text);
Json try_read_json(const std::filesystem::path& path);

// Invalid UTF-8 becomes U+FFFD.
std::string pretty_json(const Json& value);
std::string compact_json(const Json& value);
std::string valid_utf8(std::string_view bytes);
/// What Python's json.dumps(sort_keys=True, separators=(",", ":")) writes, so anyone can hash it.
std::string canonical_json(const Json& value);

/// Non-finite numbers become "NaN", "Infinity" and "-Infinity".
Json json_number(double value);
std::optional<double> number_from_json(const Json& value);
/// A string as it is, anything else as JSON.
std::string json_text(const Json& value);
/// Null unless `object` is an object with that key.
const Json& member(const Json& object, std::string_view key);
/// Values by dotted name. Objects are opened; everything else is a leaf.
std::map<std::string, Json> flatten_objects(const Json& value);

/// The offset just past the string literal that opens at `quote`.
std::size_t end_of_json_string(std::string_view text, std::size_t quote);

}  // namespace tpu_run
