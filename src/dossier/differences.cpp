#include "tpu_run/dossier/differences.hpp"

#include <set>

namespace tpu_run {

Strings describe_json_differences(const Json& before, const Json& after) {
  auto old_values = flatten_objects(before);
  auto new_values = flatten_objects(after);
  std::set<std::string> keys;
  for (const auto& [key, value] : old_values) keys.insert(key);
  for (const auto& [key, value] : new_values) keys.insert(key);
  const auto shown = [](const Json& value) {
    return value.is_null() ? "unset" : json_text(value).substr(0, 200);
  };
  Strings differences;
  for (const auto& key : keys) {
    if (canonical_json(old_values[key]) == canonical_json(new_values[key])) continue;
    differences.push_back(
        fmt::format("{} ({} to {})", key, shown(old_values[key]), shown(new_values[key])));
  }
  return differences;
}

Strings describe_environment_differences(const Json& before, const Json& after) {
  // A job that ended too soon for its Python to be seen has not lost its packages.
  const bool both_saw_python = before.contains("packages") && after.contains("packages");
  const auto comparable = [&](Json environment) {
    for (const auto* key : {"schema_version", "devices_held", "git", "python_executable", "slice"})
      environment.erase(key);
    for (const auto* cache : {"JAX_COMPILATION_CACHE_DIR", "XLA_PERSISTENT_CACHE_PATH"}) {
      if (member(environment, "variables").is_object()) environment["variables"].erase(cache);
    }
    if (!both_saw_python) environment.erase("packages");
    if (!both_saw_python) environment.erase("python");
    return environment;
  };
  return describe_json_differences(comparable(before), comparable(after));
}

}  // namespace tpu_run
