#pragma once

#include "tpu_run/os/json.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

/// "params.seed (3 to 7)" for each dotted key whose value differs.
Strings describe_json_differences(const Json& before, const Json& after);
/// The same for two environment.json, leaving out what differs between any two runs.
Strings describe_environment_differences(const Json& before, const Json& after);

}  // namespace tpu_run
