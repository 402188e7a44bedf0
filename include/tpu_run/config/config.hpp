#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tpu_run/config/settings.hpp"
#include "tpu_run/os/environment.hpp"
#include "tpu_run/os/json.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

/// A complete, consistent config. docs/config.md describes each key.
struct Config {
  /// Fills in the defaults. Throws Error.
  explicit Config(const Settings& settings);

  /// All of it, as a config file holds it. Secrets are not masked yet.
  Json values;

  std::string name;
  std::string platform;
  Strings command;
  std::string worker;  ///< Empty for a user's command.
  std::string python;
  std::optional<std::int64_t> steps;
  std::optional<std::int64_t> checkpoint_every;
  std::int64_t min_devices = 1;
  std::optional<double> timeout;
  double grace = 0;
  std::optional<double> stall_timeout;
  std::int64_t retries = 0;
  Json params;
  Strings inputs;
  std::optional<Strings> source;
  Variables env;
  Strings secrets;
  double compile_cache_gb = 0;
  std::string metrics_preset;
  std::string metrics_pattern;
  std::string layout;
  std::optional<std::int64_t> keep;
  Strings resume_args;

  [[nodiscard]] bool built_in() const { return !worker.empty(); }
};

/// Whether a file's name says that it is a program, not something that a job wrote.
bool is_code(const fs::path& path);
/// Which of the source's programs a stored config runs: its script or module, else its whole
/// command.
std::string entry_point(const Json& config);

}  // namespace tpu_run
