#pragma once

#include <optional>

#include "tpu_run/dossier/slice.hpp"
#include "tpu_run/launch/plan.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run {

// A slice's own dossier, around those of its hosts. All of these need its lock.

/// Once every host is ready, and before any starts.
void open_slice(const Plan& plan, const Slice& slice);

/// Commits the newest step that every host has saved, if it is after the slice's last. Returns the
/// slice's step.
std::optional<std::int64_t> commit_common_step(const fs::path& root, const Slice& slice);

/// What only the process that watched the slice can know.
struct SliceEnding {
  std::optional<std::size_t> first_in_trouble;
  /// Why a host did not start, after the others were told to.
  std::optional<Error> refusal;
  /// No host refused for any other reason than a stop.
  bool were_stopped = false;
  /// The signal that we were sent. The hosts know only the TERM that passed it on.
  std::optional<int> signal;
  /// The machines are gone, so that is why a host left no record.
  bool was_lost = false;
};

/// Once no host runs any more. Does nothing unless an attempt of a slice is open.
void seal_slice(const fs::path& root, const SliceEnding& ending);

}  // namespace tpu_run
