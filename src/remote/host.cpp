#include "tpu_run/remote/host.hpp"

#include <unistd.h>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/signals.hpp"

namespace tpu_run {
namespace {

/// ssh takes the first value given for an option, so the host's own come first.
Strings ssh_with(const Host& host, const Strings& options) {
  const auto& destination = host.destination;
  if (destination.empty() || destination.starts_with('-') || destination != one_line(destination) ||
      contains(destination, " ")) {
    throw Error(fmt::format("\"{}\" is not an SSH destination", destination),
                "give an alias, user@address or ssh://user@address:port; the rest goes in "
                "~/.ssh/config or --ssh-option");
  }
  Strings words{"ssh"};
  words.insert(words.end(), host.ssh_arguments.begin(), host.ssh_arguments.end());
  for (const auto& option : options) words.insert(words.end(), {"-o", option});
  words.push_back(destination);
  return words;
}

}  // namespace

Strings ssh_command(const Host& host, const Strings& command, Prompts prompts) {
  // What a user has set up for their own shell there would break a byte stream, or fail twice.
  Strings options{"RequestTTY=no", "RemoteCommand=none",    "ClearAllForwardings=yes",
                  "ForwardX11=no", "ServerAliveInterval=5", "ServerAliveCountMax=4"};
  // The timeout would also run while a jump host waits for the user's second factor.
  if (prompts == Prompts::never)
    options.insert(options.end(), {"BatchMode=yes", "ConnectTimeout=15"});
  auto words = ssh_with(host, options);
  words.insert(words.end(), {"--", shell_join(command)});
  return words;
}

CommandResult run_on_host(const Host& host, const Strings& command) {
  return run_command({ssh_command(host, command, Prompts::never)});
}

void become_ssh(const Host& host, const Strings& arguments) {
  auto words = ssh_with(host, {});
  words.insert(words.end(), arguments.begin(), arguments.end());
  restore_default_signals();
  ::execvp("ssh", c_strings(words).data());
  throw Error("ssh was not found", "install OpenSSH's client");
}

}  // namespace tpu_run
