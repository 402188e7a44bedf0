#pragma once

#include <map>
#include <optional>
#include <string>

#include "tpu_run/os/file.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

using Variables = std::map<std::string, std::string>;

Variables own_variables();
Variables parse_variables(const Strings& assignments);
Strings as_assignments(const Variables& variables);
/// As exec wants them.
std::vector<char*> c_strings(Strings& strings);
/// Empty if unset.
std::string variable(const Variables& variables, const std::string& name);

/// Looks a program up as a shell would. A name with a slash is relative to `folder`.
/// Prefers an executable file, but returns any that exists, so that the caller can say what is
/// wrong.
std::optional<fs::path> find_program(const std::string& name, const Variables& variables,
                                     const fs::path& folder = fs::current_path());
bool is_executable(const fs::path& path);
fs::path own_executable();
/// Where this user's caches of ours go; nothing without a home.
std::optional<fs::path> cache_folder();

}  // namespace tpu_run
