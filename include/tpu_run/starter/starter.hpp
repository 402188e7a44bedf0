#pragma once

#include <optional>
#include <string>

#include "tpu_run/os/file.hpp"
#include "tpu_run/starter/draft.hpp"

namespace tpu_run::starter {

struct Request {
  std::string platform;
  /// Without one, the config is for the built-in job.
  std::optional<fs::path> script;
  Strings script_arguments;
};

/// A first config for the working folder. It writes nothing. Throws Error.
Draft draft_config(const Request& request);

}  // namespace tpu_run::starter
