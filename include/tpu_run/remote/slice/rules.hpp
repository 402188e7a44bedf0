#pragma once

#include <optional>
#include <vector>

#include "tpu_run/dossier/run_record.hpp"
#include "tpu_run/launch/verdict.hpp"
#include "tpu_run/remote/link.hpp"

namespace tpu_run {

// How a slice acts as one. Both are pure functions.

struct SliceOrders {
  bool stop = false;
  bool abort = false;
  /// The host whose trouble came first.
  std::optional<std::size_t> first;
};

/// What the hosts' reports call for. A failure ends the others at once, since they would only wait
/// for it; a timeout or a stop lets them save. The first `interrupted_hosts` are each interrupted
/// by a rehearsal, and are waited for a while.
SliceOrders orders_for(const std::vector<Report>& reports, std::size_t interrupted_hosts,
                       double now);

/// The host whose result is the slice's. `runs` has nothing for one that did not start;
/// `were_stopped` if that is only because it was told to stop.
std::size_t deciding_host(const std::vector<std::optional<RunRecord>>& runs,
                          std::optional<std::size_t> first_in_trouble, bool were_stopped);

}  // namespace tpu_run
