#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "tpu_run/remote/host.hpp"
#include "tpu_run/remote/wire/channel.hpp"

namespace tpu_run {

/// One conversation with our own binary on a host, over one SSH connection.
class Connection {
 public:
  /// With no `host`, the far end is a process of this machine.
  /// It is made in the background from here on. `question` is a command that the host runs first,
  /// which spares it a login of its own.
  Connection(const std::optional<Host>& host, Prompts prompts, const Strings& question = {});

  /// What the question printed, before anything is sent. Unless was_reached() by then, it is how
  /// ssh ended instead, and the connection is of no more use.
  CommandResult await_answer(double timeout_s, const std::function<bool()>& give_up);
  /// Waits for the far end's first line, and sends it the binary if it has none.
  /// From then on, nothing waits once `leave_fd` is readable.
  void await_greeting(int leave_fd = -1);
  [[nodiscard]] Channel& channel() { return channel_; }
  /// Whether we got past the login, even if it was lost after that.
  [[nodiscard]] bool was_reached() const { return reached_; }

  struct Loss {
    Error error;
    /// Only the network is at fault.
    bool may_pass = false;
    /// A password, or a look at a new host key, might get us in.
    bool needs_user = false;
  };
  /// After ConnectionLost.
  Loss explain_loss();
  /// Gives what was sent a moment to arrive.
  void close();

 private:
  std::optional<std::string> next_line(double seconds);
  void send_binary(std::string_view system);

  std::optional<Host> host_;
  PipedProcess process_;
  Channel channel_;
  std::uint64_t greeting_bytes_ = 0;
  bool reached_ = false;
};

/// To the hosts of a placement, in their order, before their greeting. Any may be missing.
using Logins = std::vector<std::unique_ptr<Connection>>;

}  // namespace tpu_run
