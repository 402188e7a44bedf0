#include "tpu_run/cli/command.hpp"

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/spelling.hpp"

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
    const auto meant = misspelling_of(word, known);
    throw Error(fmt::format(R"({} does not know "{}"{})", name, word,
                            meant ? fmt::format(R"(; the nearest is "{}")", *meant) : ""),
                word == "all" ? fmt::format("name each: {} {}", name, join(known, ","))
                              : "choose from " + join(known, ", "));
  }
  return chosen;
}

bool is_positional(const Option& option) { return !option.names.starts_with('-'); }

std::string last_name(const Option& option) { return split(option.names, ',').back(); }

std::vector<Option> options_of(const Command& command) {
  auto options = command.options;
  options.push_back({"--json", "", "print one JSON document"});
  return options;
}

std::vector<Command> all_commands() {
  return {init_command(),      launch_command(),     check_command(),       verify_command(),
          sign_command(),      compare_command(),    report_command(),      publish_command(),
          estimate_command(),  status_command(),     logs_command(),        stop_command(),
          doctor_command(),    cloud_run_command(),  cloud_up_command(),    cloud_fetch_command(),
          cloud_ssh_command(), cloud_down_command(), cloud_audit_command(), generate_command()};
}

}  // namespace tpu_run::cli
