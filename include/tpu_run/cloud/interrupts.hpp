#pragma once

#include <mutex>
#include <optional>

#include "tpu_run/cloud/gcloud.hpp"
#include "tpu_run/os/signals.hpp"

namespace tpu_run::cloud {

/// Counts Ctrl-C and its kin, which from then on end nothing by themselves. Make it before any
/// thread starts. Leave it alone while the remote layer is reading the signals.
class Interrupts {
 public:
  /// How many have come. From any thread.
  int count();
  std::optional<int> first();
  /// Whether one has been counted. This alone reads none, and so may be asked at any time.
  bool has_any();
  /// Those of them that were typed. `cloud down` and a closed terminal send others.
  int count_typed();
  /// One that the remote layer has read.
  void add(std::optional<int> signal);
  /// Ends early if a signal comes.
  void pause(double seconds);
  /// Throws Error if one has come.
  void require_none();
  /// For a call that is not worth finishing once `allowed` more have come than have by now.
  CallLimits limits(int allowed = 0);

 private:
  SignalInbox inbox_ = SignalInbox::for_stop_requests();
  std::mutex mutex_;
  std::optional<int> first_;
  int count_ = 0;
  int typed_ = 0;
};

}  // namespace tpu_run::cloud
