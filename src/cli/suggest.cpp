#include "tpu_run/cli/suggest.hpp"

#include <algorithm>

#include "tpu_run/config/keys.hpp"
#include "tpu_run/os/spelling.hpp"

namespace tpu_run::cli {
namespace {

/// What other tools call it, or the user would.
std::optional<std::string> our_name_for(const std::string& word) {
  static const std::map<std::string, Strings> kSynonyms{
      {"launch", {"run", "start", "train", "submit", "exec"}},
      {"launch --resume", {"resume", "continue", "restart"}},
      {"status", {"list", "ls", "ps", "runs", "show"}},
      {"logs -f RUN", {"tail", "follow", "attach"}},
      {"stop", {"kill", "cancel"}},
      {"check", {"test", "rehearse"}},
      {"compare", {"diff"}},
      {"init", {"new", "setup", "config"}},
      {"generate bash", {"completion", "completions"}},
      {"generate schema", {"schema"}},
      {"generate man", {"man"}},
      {"--version", {"version", "v"}},
      {"--help", {"help", "?"}},
      {"cloud run", {"rent", "cloud launch", "cloud start"}},
      {"cloud up", {"cloud create"}},
      {"cloud down", {"cloud delete", "cloud destroy", "cloud stop"}},
      {"cloud audit", {"cloud list", "cloud ls", "cloud status"}}};
  for (const auto& [ours, theirs] : kSynonyms) {
    if (contains(theirs, word)) return ours;
  }
  return std::nullopt;
}

std::string without_dashes(std::string_view word) {
  return lower(word.substr(std::min(word.find_first_not_of('-'), word.size())));
}

/// Of names such as "cloud down" or "cloud.zones", also by their last part alone.
std::optional<std::string> meant_among(const std::string& typed, const Strings& names,
                                       char separator) {
  std::map<std::string, std::string> by_spelling;
  for (const auto& name : names) by_spelling[name] = name;
  for (const auto& name : names) by_spelling.emplace(split(name, separator).back(), name);
  Strings spellings;
  for (const auto& [spelling, name] : by_spelling) spellings.push_back(spelling);
  const auto found = contains(spellings, typed) ? typed : misspelling_of(typed, spellings);
  return found ? std::optional(by_spelling.at(*found)) : std::nullopt;
}

bool has_option(const Command& command, const std::string& name) {
  return std::any_of(command.options.begin(), command.options.end(),
                     [&](const Option& option) { return last_name(option) == name; });
}

std::string see_help(const Command& command) {
  return fmt::format("see `tpu-run {} --help`", command.name);
}

std::string assignment_for(const Key& key, const std::optional<std::string>& value) {
  // A value for these may be a secret, so it is not repeated.
  if (key.type == Key::Type::variables || key.type == Key::Type::object)
    return key.name + ".NAME=VALUE";
  const auto* placeholder = key.type == Key::Type::flag ? "true" : "VALUE";
  return key.name + "=" + (value ? shell_quote(*value) : placeholder);
}

/// For a flag that is another option's value, or another command's option.
std::optional<std::string> where_it_belongs(const Command& command, const std::string& typed) {
  for (const auto& option : command.options) {
    if (!is_positional(option) && contains(split(option.value, '|'), typed))
      return fmt::format("use {} {}", last_name(option), typed);
  }
  for (const auto& other : all_commands()) {
    if (has_option(other, "--" + typed))
      return fmt::format("`tpu-run {}` has that option; {}", other.name, see_help(command));
  }
  return std::nullopt;
}

Error unknown_option(const Command& command, const std::string& flag,
                     const std::optional<std::string>& value) {
  const auto cause = fmt::format("{} has no option {}", command.name, flag);
  const auto typed = replace_all(without_dashes(flag), "_", "-");
  if (typed == "v" || typed == "version" || typed == "verbose") {
    return {cause,
            "`tpu-run --version` prints the version; there is no verbose mode, and `tpu-run logs "
            "RUN` has all of a job's output"};
  }
  Strings flags{"help"};
  for (const auto& option : options_of(command)) {
    if (!is_positional(option)) flags.push_back(without_dashes(last_name(option)));
  }
  Strings keys;
  if (has_option(command, "--set")) {
    for (const auto& key : config_keys()) keys.push_back(key.name);
  }
  const auto as_key = replace_all(typed, "-", "_");
  const auto key = meant_among(as_key, keys, '.');
  const bool is_key =
      key && (*key == as_key || key->ends_with("." + as_key) || key->ends_with("." + as_key + "s"));
  const auto nearby = misspelling_of(typed, flags);
  if (nearby && (!is_key || nearby == typed))
    return {fmt::format("{}; the nearest is --{}", cause, *nearby), see_help(command)};
  if (has_option(command, "RUN") && typed.starts_with("run"))
    return {cause, fmt::format("name the run without a flag: tpu-run {} RUN", command.name)};
  if (const auto hint = is_key ? std::nullopt : where_it_belongs(command, typed))
    return {cause, *hint};
  if (key) {
    return {fmt::format("{}, but {} is a config key", cause, *key),
            "use --set " + assignment_for(*find_key(*key), value)};
  }
  if (keys.empty() || command.trailing.empty()) return {cause, see_help(command)};
  return {cause, fmt::format("a job's own flags go after --, behind its command, and its settings "
                             "in --set params.NAME=VALUE; {}",
                             see_help(command))};
}

}  // namespace

Error unknown_command(const std::vector<Command>& commands, const std::string& word) {
  const auto cause = fmt::format("there is no command \"{}\"", word);
  const auto typed = without_dashes(word);
  if (const auto ours = our_name_for(typed)) return {cause, fmt::format("use `tpu-run {}`", *ours)};
  if (word.ends_with(".py") || word.starts_with("python")) {
    return {cause, fmt::format("to run a script: tpu-run launch --platform cpu -- python3 {}",
                               word.ends_with(".py") ? shell_quote(word) : "SCRIPT")};
  }
  const auto group_end = typed.find(' ') + 1;
  const auto group = typed.substr(0, group_end);
  Strings names;
  for (const auto& known : commands) {
    if (known.name.starts_with(group)) names.push_back(known.name.substr(group_end));
    if (const auto space = known.name.find(' '); group.empty() && space != std::string::npos)
      names.push_back(known.name.substr(0, space));
  }
  if (const auto meant = meant_among(typed.substr(group_end), names, ' ')) {
    return {fmt::format(R"({}; the nearest is "{}{}")", cause, group, *meant),
            fmt::format("see `tpu-run {}{} --help`", group, *meant)};
  }
  if (word.starts_with('-'))
    return {cause, "options follow the command, as in `tpu-run launch --platform cpu`"};
  return {cause, "`tpu-run --help` lists the commands"};
}

Error unexpected_words(const Command& command, const Strings& extras) {
  const auto& word = extras.front();
  if (word.starts_with('-') && word != "--") {
    const auto equals = word.find('=');
    std::optional<std::string> value;
    if (extras.size() > 1 && !extras[1].starts_with('-')) value = extras[1];
    if (equals != std::string::npos) value = word.substr(equals + 1);
    return unknown_option(command, word.substr(0, equals), value);
  }
  const bool runs_a_job = has_option(command, "--run-dir") && !command.trailing.empty();
  return {fmt::format("{} did not expect \"{}\"", command.name, word),
          (runs_a_job ? "a job's command goes after --; a run's folder after --run-dir; " : "") +
              see_help(command)};
}

}  // namespace tpu_run::cli
