#pragma once

#include "tpu_run/cli/command.hpp"
#include "tpu_run/launch/plan.hpp"
#include "tpu_run/rehearse/snapshot.hpp"
#include "tpu_run/remote/remote.hpp"

namespace tpu_run::cli {

/// --config and --set, then `more`.
std::vector<Option> config_options(const std::vector<Option>& more);
/// The options that describe a job, then `more`.
std::vector<Option> job_options(const std::vector<Option>& more);
ConfigSources config_sources(const Arguments& arguments);

/// --ssh, --hosts and their kin, after `before`.
std::vector<Option> placement_options(std::vector<Option> before);
/// Empty if none of them is given.
Placement placement_of(const Arguments& arguments);

/// --rtol and --atol, after `before`.
std::vector<Option> tolerance_options(std::vector<Option> before);
Tolerance tolerance_of(const Arguments& arguments);

}  // namespace tpu_run::cli
