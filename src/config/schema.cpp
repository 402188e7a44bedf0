#include "tpu_run/config/schema.hpp"

#include "tpu_run/config/duration.hpp"
#include "tpu_run/config/keys.hpp"

namespace tpu_run {
namespace {

/// null unsets any key.
Json of_type(Strings types) {
  types.emplace_back("null");
  return {{"type", types}};
}

Json empty_section() {
  auto section = of_type({"object"});
  section["additionalProperties"] = false;
  return section;
}

Json in_range(const Key& key, Strings types) {
  auto schema = of_type(std::move(types));
  schema["minimum"] = key.minimum;
  schema["maximum"] = key.maximum;
  return schema;
}

Json allowed_values(const Key& key) {
  const Json word{{"type", Strings{"string", "number", "boolean"}}};
  Json schema;
  switch (key.type) {
    case Key::Type::text:
      schema = of_type({"string"});
      schema["pattern"] = "\\S";
      break;
    case Key::Type::choice:
      schema["enum"] = key.choices;
      schema["enum"].push_back(nullptr);
      break;
    case Key::Type::flag:
      return of_type({"boolean"});
    case Key::Type::integer:
      return in_range(key, {"integer"});
    case Key::Type::number:
      return in_range(key, {"number"});
    case Key::Type::duration:
      schema = in_range(key, {"number", "string"});
      schema["pattern"] = duration_pattern();
      schema["patternErrorMessage"] = "A duration reads 180, 90s, 30m or 1h30m.";
      break;
    case Key::Type::words:
      schema = of_type({"array"});
      schema["items"] = word;
      break;
    case Key::Type::variables:
      schema = of_type({"object"});
      schema["additionalProperties"] = word;
      break;
    case Key::Type::object:
      return of_type({"object"});
  }
  return schema;
}

}  // namespace

Json config_schema() {
  auto root = empty_section();
  for (const auto& key : config_keys()) {
    auto* schema = &root;
    for (const auto& part : split(key.name, '.')) {
      if (schema->is_null()) *schema = empty_section();
      schema = &(*schema)["properties"][part];
    }
    *schema = allowed_values(key);
    (*schema)["description"] = key.description;
    if (!key.fallback.is_null()) (*schema)["default"] = key.fallback;
  }
  auto& keys = root["properties"];
  keys["$schema"] = of_type({"string"});
  keys["check"]["anyOf"] = {{{"$ref", "#"}}, {{"type", "null"}}};
  keys["metrics"] = {{"description", "how to read steps and loss from the job's output"},
                     {"anyOf", {keys["metrics"]["properties"]["preset"], keys["metrics"]}}};
  // VS Code reads the last two, and then takes the file as it may be typed.
  root.update({{"$schema", "http://json-schema.org/draft-07/schema#"},
               {"title", "tpu-run config"},
               {"type", "object"},
               {"allowComments", true},
               {"allowTrailingCommas", true}});
  return root;
}

}  // namespace tpu_run
