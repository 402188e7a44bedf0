#pragma once

#include <set>
#include <vector>

#include "tpu_run/os/confined_folder.hpp"
#include "tpu_run/remote/wire/sender.hpp"

namespace tpu_run {

/// Does what a Sender says, but only inside the folder, and only to the names that it shares.
class Receiver {
 public:
  Receiver(SharedFolder folder, Sender::Links links)
      : folder_(std::move(folder)), confined_(folder_.root), links_(links) {}

  /// Throws Error for a frame that may not be obeyed. An end makes the records durable, after the
  /// files before them.
  void take(const Frame& frame);
  /// Takes frames up to and including an end.
  void take_pass(Channel& channel);

 private:
  void put_records_in_place();

  SharedFolder folder_;
  ConfinedFolder confined_;
  Sender::Links links_;
  std::vector<Frame> records_;
  std::set<std::string> unsynced_;
};

/// Writes one data frame. At offset 0, a new file takes the place of the old.
void write_piece(const ConfinedFolder& folder, const Frame& piece);

}  // namespace tpu_run
