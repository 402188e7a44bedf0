#pragma once

#include "tpu_run/launch/plan.hpp"
#include "tpu_run/remote/wire/receiver.hpp"

namespace tpu_run {

/// Our copy of a host's dossier, for the length of one connection.
class Mirror {
 public:
  /// Tells the host what we hold.
  Mirror(Channel& channel, const SharedFolder& folder);

  enum class News : std::uint8_t { none, pass_ended, complete };
  /// It is complete once the run is over and all of it is here, checked and durable.
  News take(const Frame& frame);
  /// Once complete: where the host's own copy does not match its manifest.
  [[nodiscard]] const Strings& mismatches() const { return mismatches_; }

 private:
  void ask(SharedFolder::Digests digests);

  Channel& channel_;
  SharedFolder folder_;
  Receiver receiver_;
  bool repaired_ = false;
  Strings mismatches_;
};

/// Does here what the host did on opening the plan's attempt, so that less has to be fetched.
void anticipate_opening(const fs::path& root, const Plan& plan);

}  // namespace tpu_run
