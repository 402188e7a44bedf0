#pragma once

#include <optional>
#include <string>

#include "tpu_run/cloud/route.hpp"

namespace tpu_run::cloud {

/// guard.sh, with this lease's settings.
std::string guard_script(const Ledger& ledger, const Lease& lease);
/// To run on a host: tells its guard that we have reached it, and prints the guard's report.
Strings guard_query(const Lease& lease);
/// To run on a host: has its guard end the rental after that time, unless another job comes.
Strings guard_release(const Lease& lease, double after_s);
/// On the host.
std::string guard_folder(const Lease& lease);

struct GuardReport {
  /// Why the guard could not delete its resource; empty if it could.
  std::string inability;
  double seconds_left = 0;
};
/// Nothing if the guard has not reported yet.
std::optional<GuardReport> read_guard_report(const std::string& output);

}  // namespace tpu_run::cloud
