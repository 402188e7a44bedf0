#include "tpu_run/cli/completion.hpp"

#include <algorithm>

#include "tpu_run/config/keys.hpp"
#include "tpu_run/dossier/claims.hpp"

namespace tpu_run::cli {
namespace {

/// Each word's meaning.
using Candidates = std::map<std::string, std::string>;

std::string offer(const Candidates& candidates, const std::string& typed,
                  const std::string& before = "") {
  std::string answer = "words\n";
  for (const auto& [word, meaning] : candidates) {
    if (word.starts_with(typed)) answer += fmt::format("{}{}\t{}\n", before, word, meaning);
  }
  return answer;
}

std::string offer_choices(const Strings& choices, const std::string& typed,
                          const std::string& before) {
  Candidates candidates;
  for (const auto& choice : choices) candidates[choice];
  return offer(candidates, typed, before);
}

std::string offer_setting(const std::string& typed, const std::string& before) {
  if (const auto equals = typed.find('='); equals != std::string::npos) {
    const auto* key = find_key(typed.substr(0, equals));
    if (key == nullptr) return "files\n";
    return offer_choices(key->type == Key::Type::flag ? Strings{"true", "false"} : key->choices,
                         typed.substr(equals + 1), before + typed.substr(0, equals + 1));
  }
  Candidates keys;
  for (const auto& key : config_keys()) {
    const bool has_members = key.type == Key::Type::object || key.type == Key::Type::variables;
    keys[key.name + (has_members ? "." : "=")] = key.description;
  }
  return offer(keys, typed, before);
}

/// Goes by what the help calls the value. `before` is the "--flag=" in the same word.
std::string offer_value(const Option& option, const std::string& typed,
                        const std::string& before = "") {
  const auto& value = option.value;
  if (last_name(option) == "--set") return offer_setting(typed, before);
  if (contains(value, "|")) return offer_choices(split(value, '|'), typed, before);
  if (contains(value, ",")) {
    const auto last = typed.rfind(',') + 1;
    return offer_choices(value.starts_with("CLAIM") ? claim_names() : split(value, ','),
                         typed.substr(last), before + typed.substr(0, last));
  }
  if (contains(Strings{"FOLDER", "RUN", "RENTAL"}, value)) return "folders\n";
  if (value == "FILE" || contains(value, ".")) return "files\n";
  if (value == "DEST") return "hosts\n";
  return value == "PROGRAM" ? "programs\n" : "words\n";
}

std::string offer_argument(const Command& command, const Strings& earlier,
                           const std::string& typed) {
  if (contains(earlier, "--")) return earlier.back() == "--" ? "programs\n" : "files\n";
  std::map<std::string, Option> flags;
  std::vector<Option> positionals;
  Candidates meanings{{"--help", "show the options, with examples"}};
  for (const auto& option : options_of(command)) {
    if (is_positional(option)) {
      positionals.push_back(option);
      continue;
    }
    for (const auto& name : split(option.names, ',')) flags[name] = option;
    meanings[last_name(option)] = option.help;
  }
  const Option* awaiting = nullptr;
  for (const auto& word : earlier) {
    if (std::exchange(awaiting, nullptr) != nullptr) continue;
    if (flags.contains(word) && !flags[word].value.empty()) awaiting = &flags[word];
    if (!word.starts_with('-') && !positionals.empty() && !positionals.front().repeats)
      positionals.erase(positionals.begin());
  }
  if (awaiting != nullptr) return offer_value(*awaiting, typed);
  if (const auto flag = typed.substr(0, typed.find('=')); flag != typed && flags.contains(flag))
    return offer_value(flags[flag], typed.substr(flag.size() + 1), flag + "=");
  if (typed.starts_with('-') || positionals.empty()) return offer(meanings, typed);
  return offer_value(positionals.front(), typed);
}

}  // namespace

std::string complete(const std::vector<Command>& commands, Strings words) {
  if (words.empty()) words.emplace_back();
  const auto typed = words.back();
  words.pop_back();
  if (!words.empty() && words.front() == "help") words.erase(words.begin());
  Candidates next_words;
  if (words.empty() && typed.starts_with('-')) next_words = {{"--help", ""}, {"--version", ""}};
  for (const auto& command : commands) {
    const auto name = split(command.name, ' ');
    const auto [own, given] = std::mismatch(name.begin(), name.end(), words.begin(), words.end());
    if (own == name.end()) return offer_argument(command, {given, words.end()}, typed);
    if (given != words.end()) continue;
    auto& meaning = next_words[*own];
    meaning +=
        own + 1 == name.end() ? command.summary : (meaning.empty() ? "" : ", ") + name.back();
  }
  return offer(next_words, typed);
}

}  // namespace tpu_run::cli
