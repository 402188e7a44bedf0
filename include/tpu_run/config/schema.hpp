#pragma once

#include "tpu_run/os/json.hpp"

namespace tpu_run {

constexpr const char* kSchemaFile = "tpu-run.schema.json";

/// The table of keys as a JSON Schema, draft 7. It describes each value's plain form; the parser
/// also takes looser ones, such as "CPU".
Json config_schema();

}  // namespace tpu_run
