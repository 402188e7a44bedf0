#pragma once

#include <string>

#include "tpu_run/os/subprocess.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

/// A machine that the user's own OpenSSH client can reach.
struct Host {
  /// Anything that `ssh` takes as one: an alias, user@address, ssh://user@address:port.
  std::string destination;
  /// Put before the destination, such as {"-i", KEY, "-o", "HostKeyAlias=NAME"}. They win over
  /// our own defaults. Later commands use them again, so paths in them must be absolute.
  Strings ssh_arguments;
  /// Where the other hosts of a slice reach this one. If empty, the address that we reached.
  std::string internal_address;
  /// What messages call it, if not its destination.
  std::string label;

  [[nodiscard]] const std::string& name() const { return label.empty() ? destination : label; }
};

enum class Prompts : std::uint8_t { never, allowed };
/// The words that run one command there. Throws Error for a destination that is none.
Strings ssh_command(const Host& host, const Strings& command, Prompts prompts);

/// Runs one command there, each word as it is given, and never asks the user anything.
/// ssh's own failures have the returncode 255.
CommandResult run_on_host(const Host& host, const Strings& command);

/// Becomes `ssh`, on our own terminal. `arguments` follow the destination: options, a command, or
/// nothing for a shell. Returns only by throwing Error.
[[noreturn]] void become_ssh(const Host& host, const Strings& arguments);

}  // namespace tpu_run
