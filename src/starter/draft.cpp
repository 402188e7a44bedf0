#include "tpu_run/starter/draft.hpp"

#include "tpu_run/config/schema.hpp"

namespace tpu_run::starter {
namespace {

constexpr std::size_t kLineWidth = 96;

/// The members of a list or an object, each on one line.
Strings members_of(const Json& value) {
  Strings members;
  for (const auto& [name, item] : value.items()) {
    auto text = item.is_array() ? "[" + join(members_of(item), ", ") + "]" : compact_json(item);
    members.push_back(value.is_object() ? compact_json(name) + ": " + text : text);
  }
  return members;
}

Strings lines_for(const std::string& key, const Json& value) {
  const auto opening = compact_json(key) + ": ";
  if (value.is_primitive()) return {opening + compact_json(value) + ","};
  const auto* brackets = value.is_array() ? "[]" : "{}";
  const auto members = members_of(value);
  const auto whole = opening + brackets[0] + join(members, ", ") + brackets[1] + ",";
  if (whole.size() <= kLineWidth) return {whole};
  Strings lines{opening + brackets[0], " "};
  for (const auto& item : members) {
    // A shell line gets one to itself, and a flag stays beside its value.
    const bool starts_line = contains(item, " ") || item.starts_with("\"--");
    if (lines.back() != " " && (starts_line || lines.back().size() + item.size() > kLineWidth))
      lines.emplace_back(" ");
    lines.back() += " " + item + (&item == &members.back() ? "" : ",");
  }
  lines.push_back(fmt::format("{},", brackets[1]));
  return lines;
}

}  // namespace

void Draft::add_lines(const std::string& key, const Json& value, const std::string& reason,
                      const std::string& margin) {
  if (!reason.empty()) lines_ += fmt::format("  // {}\n", valid_utf8(one_line(reason)));
  for (const auto& line : lines_for(key, value)) lines_ += margin + line + '\n';
}

void Draft::set(const std::string& key, const Json& value, const std::string& reason) {
  values_[key] = value;
  add_lines(key, value, reason, "  ");
}

void Draft::suggest(const std::string& key, const Json& value, const std::string& reason) {
  add_lines(key, value, reason, "  // ");
}

std::string Draft::text() const {
  // With this key last, every other ends in a comma, whichever are switched on.
  return fmt::format("{{\n{}  \"$schema\": \"./{}\"\n}}\n", lines_, kSchemaFile);
}

}  // namespace tpu_run::starter
