#pragma once

#include <optional>

#include "tpu_run/remote/host.hpp"
#include "tpu_run/remote/wire/channel.hpp"

namespace tpu_run {

/// One conversation with our own binary on a host, over one SSH connection.
class Connection {
 public:
  /// With no `host`, the far end is a process of this machine.
  Connection(const std::optional<Host>& host, Prompts prompts, int leave_fd);

  /// Waits for the far end's first line, and sends it the binary if it has none.
  void await_greeting();
  [[nodiscard]] Channel& channel() { return channel_; }
  /// Whether we got past the login, even if it was lost after that.
  [[nodiscard]] bool was_reached() const { return reached_; }

  struct Loss {
    Error error;
    /// Only the network is at fault.
    bool may_pass;
  };
  /// After ConnectionLost.
  Loss explain_loss();
  /// Gives what was sent a moment to arrive.
  void close();

 private:
  void send_binary(std::string_view system);

  std::optional<Host> host_;
  PipedProcess process_;
  Channel channel_;
  bool reached_ = false;
};

}  // namespace tpu_run
