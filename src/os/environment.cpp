#include "tpu_run/os/environment.hpp"

#include <unistd.h>

namespace tpu_run {

Variables own_variables() {
  Strings assignments;
  for (char** entry = environ; *entry != nullptr; ++entry) assignments.emplace_back(*entry);
  return parse_variables(assignments);
}

Variables parse_variables(const Strings& assignments) {
  Variables variables;
  for (const auto& assignment : assignments) {
    const auto equals = assignment.find('=');
    if (equals == std::string::npos) continue;
    variables.emplace(assignment.substr(0, equals), assignment.substr(equals + 1));
  }
  return variables;
}

Strings as_assignments(const Variables& variables) {
  Strings assignments;
  for (const auto& [name, value] : variables)
    assignments.push_back(fmt::format("{}={}", name, value));
  return assignments;
}

std::vector<char*> c_strings(Strings& strings) {
  std::vector<char*> pointers;
  for (auto& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::string variable(const Variables& variables, const std::string& name) {
  const auto found = variables.find(name);
  return found == variables.end() ? "" : found->second;
}

std::optional<fs::path> find_program(const std::string& name, const Variables& variables,
                                     const fs::path& folder) {
  const auto path = variables.contains("PATH") ? variables.at("PATH") : "/usr/bin:/bin";
  std::optional<fs::path> unusable;
  for (const auto& place : contains(name, "/") ? Strings{""} : split(path, ':')) {
    auto candidate = folder / place / name;
    if (is_executable(candidate)) return candidate;
    if (!unusable && stamp_of(candidate)) unusable = candidate;
  }
  return unusable;
}

bool is_executable(const fs::path& path) {
  return ::access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path);
}

fs::path own_executable() { return fs::read_symlink("/proc/self/exe"); }

std::optional<fs::path> cache_folder() {
  const auto variables = own_variables();
  const fs::path cache = variable(variables, "XDG_CACHE_HOME");
  if (cache.is_absolute()) return cache / "tpu-run";
  const fs::path home = variable(variables, "HOME");
  if (home.is_absolute()) return home / ".cache" / "tpu-run";
  return std::nullopt;
}

}  // namespace tpu_run
