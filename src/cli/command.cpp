#include "tpu_run/cli/command.hpp"

#include "tpu_run/os/error.hpp"

namespace tpu_run::cli {

std::optional<std::string> Arguments::get(const std::string& name) const {
  return has(name) ? std::optional(values.at(name).back()) : std::nullopt;
}

Strings Arguments::all(const std::string& name) const {
  return has(name) ? values.at(name) : Strings{};
}

Strings Arguments::choices(const std::string& name, const Strings& known) const {
  if (has(name) && trim(join(all(name), "")).empty())
    throw Error(name + " is empty", "choose from " + join(known, ", "));
  Strings chosen;
  for (const auto& typed : split(join(all(name), ","), ',')) {
    const auto& word = chosen.emplace_back(lower(trim(typed)));
    if (contains(known, word)) continue;
    throw Error(fmt::format(R"({} does not know "{}"; the nearest is "{}")", name, word,
                            nearest(word, known)),
                "choose from " + join(known, ", "));
  }
  return chosen;
}

std::vector<Command> all_commands() {
  return {launch_command(),    check_command(),      verify_command(),     sign_command(),
          compare_command(),   status_command(),     logs_command(),       stop_command(),
          doctor_command(),    cloud_run_command(),  cloud_up_command(),   cloud_fetch_command(),
          cloud_ssh_command(), cloud_down_command(), cloud_audit_command()};
}

}  // namespace tpu_run::cli
