#include "tpu_run/cli/man_page.hpp"

#include "tpu_run/config/keys.hpp"

namespace tpu_run::cli {
namespace {

/// Roff would turn these into typographer's marks, which no shell takes.
std::string escaped(std::string_view text) {
  auto roff = replace_all(text, "\\", "\\e");
  for (const auto& [from, to] :
       {std::pair{"-", "\\-"}, {"'", "\\(aq"}, {"`", "\\(ga"}, {"~", "\\(ti"}, {"\"", "\\(dq"}})
    roff = replace_all(roff, from, to);
  return "\\&" + roff;
}

std::string entry(std::string_view term, std::string_view value, std::string_view meaning) {
  return fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", escaped(term), escaped(value),
                     escaped(meaning));
}

std::string describe(const Command& command) {
  std::string usage;
  std::string options;
  for (const auto& option : options_of(command)) {
    auto term = option.names.starts_with('-') ? replace_all(option.names, ",", ", ") : option.names;
    const auto word = is_positional(option) ? term + (option.repeats ? "..." : "")
                                            : fmt::format("{} {}", last_name(option), option.value);
    if (option.required) {
      usage += " " + word;
    } else if (is_positional(option)) {
      usage += " [" + word + "]";
    }
    options += entry(term, option.value, option.help);
  }
  if (!command.trailing.empty()) options += entry("--", "WORDS", command.trailing);
  std::string examples;
  for (const auto& example : command.examples) examples += escaped("$ " + example) + '\n';
  return fmt::format(".SS \"{}\"\n{}.\n{}.PP\n.EX\n{}.EE\n",
                     escaped("tpu-run " + command.name + usage), escaped(command.summary), options,
                     examples);
}

std::string value_name(const Key& key) {
  static const std::map<Key::Type, std::string> kNames{
      {Key::Type::text, "TEXT"},         {Key::Type::flag, "true|false"},
      {Key::Type::integer, "N"},         {Key::Type::number, "X"},
      {Key::Type::duration, "DURATION"}, {Key::Type::words, "LIST"},
      {Key::Type::variables, "OBJECT"},  {Key::Type::object, "OBJECT"}};
  return key.type == Key::Type::choice ? join(key.choices, "|") : kNames.at(key.type);
}

std::string describe(const Key& key) {
  auto meaning = key.description;
  if (const auto fallback = number_from_json(key.fallback))
    meaning +=
        fmt::format("; {:g}{} by default", *fallback, key.type == Key::Type::duration ? "s" : "");
  return entry(key.name, value_name(key), meaning);
}

constexpr const char* kOpening =
    R"(.TH TPU\-RUN 1 "" "tpu\-run )" TPU_RUN_VERSION R"(" "User Commands"
.nh
.ad l
.SH NAME
tpu\-run \- take a training job from a laptop to a TPU and back
.SH SYNOPSIS
.B tpu\-run
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
.B tpu\-run
runs a training job on the backend that you name, under a timeout, and resumes it.
It leaves a folder, the dossier, from which a stranger can check where the job ran, how far it got,
that it resumes to the same state, and that nothing is still billing.
Only the
.B cloud
commands spend money.
.PP
Results go to stdout; progress, the job's output and errors go to stderr.
.SH COMMANDS
)";

constexpr const char* kConfig = R"(.SH CONFIG
JSON with comments, from
.B \-\-config
or
.IR ./tpu\-run.json .
Flags win over the file, and
.B \-\-set
wins over both.
A dotted name is a key inside a section.
Durations read 180, 90s, 30m or 1h30m.
)";

std::string closing() {
  const auto status = [](int code, std::string_view meaning) {
    return entry(std::to_string(code), "", meaning);
  };
  return ".SH EXIT STATUS\n" + status(kExitYes, "completed, verified or equal") +
         status(kExitNo, "it ran, and the answer is no: failed, timed out, differs, damaged") +
         status(kExitRefused, "refused: nothing was started, created or changed") +
         status(kExitUnconfirmed, "something may be left in the cloud; it outranks the others") +
         entry(fmt::format("{}+n", kExitSignalBase), "",
               "ended by signal n, after the evidence was saved") +
         ".SH ENVIRONMENT\n" + entry("NO_COLOR", "", "if not empty, messages have no colour") +
         entry("XDG_CACHE_HOME", "", "in place of ~/.cache") +
         entry("XDG_STATE_HOME", "", "in place of ~/.local/state") + ".SH FILES\n" +
         entry("runs/", "", "the dossiers, unless --run-dir names another folder") +
         entry("~/.cache/tpu-run/", "", "the compile cache") +
         entry("~/.local/state/tpu-run/", "", "open rentals, and how to reach each run's hosts") +
         ".SH SEE ALSO\nThe manual, installed in\n.IR share/doc/tpu\\-run ;\nstart with\n"
         ".IR docs/tutorial.md .\n";
}

}  // namespace

std::string man_page(const std::vector<Command>& commands) {
  std::string page = kOpening;
  for (const auto& command : commands) page += describe(command);
  page += kConfig;
  for (const auto& key : config_keys()) page += describe(key);
  return page + closing();
}

}  // namespace tpu_run::cli
