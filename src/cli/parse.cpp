#include "tpu_run/cli/parse.hpp"

#include <CLI/CLI.hpp>

#include <algorithm>

#include "tpu_run/cli/output.hpp"
#include "tpu_run/cli/suggest.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run::cli {
namespace {

void declare(CLI::App& app, const Command& command) {
  // Only the setter takes a name of two words.
  auto* sub = app.add_subcommand("unnamed", command.summary)->name(command.name)->allow_extras();
  for (const auto& option : options_of(command)) {
    if (option.value.empty()) {
      sub->add_flag(option.names, option.help)->disable_flag_override();
      continue;
    }
    auto* declared = sub->add_option(option.names)
                         ->description(option.help)
                         ->type_name(option.value)
                         ->required(option.required);
    if (!is_positional(option))
      declared->multi_option_policy(option.repeats ? CLI::MultiOptionPolicy::TakeAll
                                                   : CLI::MultiOptionPolicy::TakeLast);
    if (is_positional(option) && option.repeats) declared->expected(1, -1)->allow_extra_args();
  }
  const auto trailing =
      command.trailing.empty() ? "" : fmt::format("After --: {}\n\n", command.trailing);
  sub->footer(fmt::format("{}Examples:\n  {}", trailing, join(command.examples, "\n  ")));
}

void refuse_extras(const CLI::App& app, const Command& command) {
  const auto extras = app.get_subcommand(command.name)->remaining();
  if (!extras.empty()) throw unexpected_words(command, extras);
}

Strings first_steps(const std::vector<Command>& commands, const std::string& group) {
  if (group.empty()) {
    return {"tpu-run launch --platform cpu    # a built-in job; needs no Python",
            "tpu-run init                     # a config for your own script",
            "tpu-run check                    # does it resume to the same state?",
            "tpu-run launch --help            # any command's options"};
  }
  Strings examples;
  for (const auto& command : commands) {
    if (command.name.starts_with(group)) examples.push_back(command.examples.front());
  }
  return examples;
}

/// Makes one word of "cloud run". With no command after it, returns the group's "cloud ".
std::string join_group(const std::vector<Command>& commands, Strings& words) {
  auto group = words.front() + ' ';
  const auto is_in_group = [&](const Command& known) { return known.name.starts_with(group); };
  if (std::none_of(commands.begin(), commands.end(), is_in_group)) return "";
  if (words.size() == 1 || words[1].starts_with('-') || words[1] == "help") {
    words = {"--help"};
    return group;
  }
  words.erase(words.begin());
  words.front().insert(0, group);
  return "";
}

}  // namespace

std::optional<Invocation> parse(const std::vector<Command>& commands, Strings words) {
  Arguments arguments;
  if (const auto dashes = std::find(words.begin(), words.end(), "--"); dashes != words.end()) {
    arguments.trailing = Strings(dashes + 1, words.end());
    words.erase(dashes, words.end());
  }
  if (words.empty() || words == Strings{"help"}) words = {"--help"};
  if (words.front() == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  const auto group = join_group(commands, words);
  const auto command = std::find_if(commands.begin(), commands.end(), [&](const Command& known) {
    return known.name == words.front();
  });
  if (command == commands.end() && !contains(Strings{"-h", "--help", "--version"}, words.front())) {
    throw unknown_command(commands, words.front());
  }
  CLI::App app(
      "Runs a training job under a timeout, resumes it, and leaves a dossier that anyone can "
      "check.",
      "tpu-run");
  app.set_version_flag("--version", "tpu-run " TPU_RUN_VERSION);
  app.footer("Examples:\n  " + join(first_steps(commands, group), "\n  "));
  for (const auto& known : commands) {
    if (command == commands.end() ? known.name.starts_with(group) : &known == &*command)
      declare(app, known);
  }
  try {
    app.parse(Strings(words.rbegin(), words.rend()));
  } catch (const CLI::CallForVersion&) {
    print_line(app.version());
    return std::nullopt;
  } catch (const CLI::Success&) {
    print(app.help());
    return std::nullopt;
  } catch (const CLI::Error& error) {
    // A misspelt flag is the likelier cause of a required one's absence.
    if (command != commands.end()) refuse_extras(app, *command);
    throw Error(error.what(), fmt::format("see `tpu-run {} --help`", words.front()));
  }
  const auto* sub = app.get_subcommand(command->name);
  refuse_extras(app, *command);
  if (arguments.trailing && command->trailing.empty()) throw unexpected_words(*command, {"--"});
  for (const auto& option : options_of(*command)) {
    const auto* parsed = sub->get_option(last_name(option));
    if (parsed->count() > 0) arguments.values[last_name(option)] = parsed->results();
  }
  return Invocation{&*command, std::move(arguments)};
}

}  // namespace tpu_run::cli
