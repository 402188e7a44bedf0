#pragma once

#include <initializer_list>
#include <optional>

#include "tpu_run/os/file.hpp"

namespace tpu_run {

/// Turns signals into something to poll and read. Make it before any thread starts. They stay
/// blocked afterwards, so that a late one cannot cut the last record short.
class SignalInbox {
 public:
  explicit SignalInbox(std::initializer_list<int> signals);
  /// INT, TERM, HUP and QUIT; and TSTP, since a suspended supervisor would enforce nothing.
  static SignalInbox for_stop_requests();

  [[nodiscard]] int fd() const { return fd_.get(); }
  std::optional<int> take();
  /// While set, INT and TERM end the process, as they do by default.
  static void set_fatal(bool fatal);

 private:
  Fd fd_;
};

/// A closed pipe or a file size limit becomes an error that can be recorded.
void turn_write_signals_into_errors();
/// For a child, between fork and exec.
void restore_default_signals();
/// Has the kernel kill this process when the thread that started it ends.
void die_with_parent(int parent);
/// "SIGKILL".
std::string signal_name(int signal);

}  // namespace tpu_run
