#pragma once

#include <optional>

#include "tpu_run/rehearse/check_result.hpp"
#include "tpu_run/rehearse/lanes.hpp"
#include "tpu_run/rehearse/snapshot.hpp"
#include "tpu_run/remote/remote.hpp"

namespace tpu_run {

struct CheckRequest {
  ConfigSources sources;
  /// Where to keep the rehearsal. Without it, a temporary folder is kept only on failure.
  std::optional<fs::path> run_dir;
  /// A run of the same source, which is to carry the result. Its config is the default one.
  std::optional<fs::path> attach_to;
  Tolerance tolerance;
  Placement placement;
};

struct CheckReport {
  std::string name;
  CheckResult result;
  /// recovery.json: the result, and what it covers.
  Json recovery;
  std::optional<fs::path> kept_in;
};

/// Throws Error to refuse, and Stopped on a signal.
CheckReport check(const CheckRequest& request);

}  // namespace tpu_run
