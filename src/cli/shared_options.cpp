#include "tpu_run/cli/shared_options.hpp"

#include "tpu_run/config/keys.hpp"

namespace tpu_run::cli {

std::vector<Option> job_options(const std::vector<Option>& more) {
  std::vector<Option> options{
      {"--config", "FILE", "the config; ./tpu-run.json if there is one"},
      {"--platform", "cpu|gpu|tpu", "the backend that the job must run on"},
      {"--steps", "N", "the total target, restored steps included"},
      {"--timeout", "DURATION", "the longest that an attempt may take: 180, 90s, 1h30m"},
      {"--worker", "native|jax", "a built-in job, in place of a command"},
      {"--set", "KEY=VALUE", "set any config key, such as params.seed=7", true}};
  options.insert(options.end(), more.begin(), more.end());
  return options;
}

ConfigSources config_sources(const Arguments& arguments) {
  ConfigSources sources{.file = arguments.get("--config"), .assignments = arguments.all("--set")};
  for (const std::string key : {"platform", "steps", "timeout", "worker"}) {
    if (const auto value = arguments.get("--" + key)) sources.flags[key] = *value;
  }
  if (arguments.trailing) sources.flags["command"] = *arguments.trailing;
  return sources;
}

std::vector<Option> tolerance_options(std::vector<Option> before) {
  before.push_back({"--rtol", "X", "floats are equal if |a-b| <= atol + rtol*|b|; 0 by default"});
  before.push_back({"--atol", "X", "0 by default"});
  return before;
}

Tolerance tolerance_of(const Arguments& arguments) {
  const auto read = [&](const char* name) {
    return checked_value({name, Key::Type::number, "for example 1e-5"},
                         arguments.get(name).value_or("0"))
        .get<double>();
  };
  return {read("--rtol"), read("--atol")};
}

}  // namespace tpu_run::cli
