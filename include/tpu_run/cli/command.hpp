#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tpu_run/os/json.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run::cli {

constexpr int kExitYes = 0;
constexpr int kExitNo = 1;
constexpr int kExitRefused = 2;
/// Something may be left in the cloud. It outranks every other code.
constexpr int kExitUnconfirmed = 3;
constexpr int kExitSignalBase = 128;

struct Option {
  /// "--flag", "-f,--follow", or a bare name for a positional argument.
  std::string names;
  /// What the help calls its value; empty for a flag that takes none. Completion goes by it:
  /// FILE, FOLDER, "one|of|these", "some,of,these".
  std::string value;
  std::string help;
  bool repeats = false;
  bool required = false;
};

/// What the user typed, by each option's last name.
struct Arguments {
  std::map<std::string, Strings> values;
  /// The words after "--".
  std::optional<Strings> trailing;

  [[nodiscard]] bool has(const std::string& name) const { return values.contains(name); }
  [[nodiscard]] std::optional<std::string> get(const std::string& name) const;
  [[nodiscard]] Strings all(const std::string& name) const;
  /// A comma-separated choice of `known` words. Throws Error for any other.
  [[nodiscard]] Strings choices(const std::string& name, const Strings& known) const;
  [[nodiscard]] bool json() const { return has("--json"); }
};

/// A command as data, which keeps the parsing library, slow to compile, in one file.
struct Command {
  /// One word, or a group's and its own.
  std::string name;
  std::string summary;
  std::vector<Option> options;
  Strings examples;
  /// Returns the exit code. Throws Error.
  int (*run)(const Arguments&) = nullptr;
  /// What the words after "--" are; empty if there may be none.
  std::string trailing;
};

bool is_positional(const Option& option);
/// The name by which Arguments knows it.
std::string last_name(const Option& option);
/// Its own, and those that every command has.
std::vector<Option> options_of(const Command& command);

Command init_command();
Command generate_command();
Command launch_command();
Command check_command();
Command verify_command();
Command sign_command();
Command compare_command();
Command report_command();
Command publish_command();
Command estimate_command();
Command status_command();
Command logs_command();
Command stop_command();
Command doctor_command();
Command cloud_run_command();
Command cloud_up_command();
Command cloud_fetch_command();
Command cloud_ssh_command();
Command cloud_down_command();
Command cloud_audit_command();

/// In the order of the help.
std::vector<Command> all_commands();

}  // namespace tpu_run::cli
