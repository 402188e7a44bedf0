#include "tpu_run/remote/setup_plan.hpp"

#include <algorithm>

#include "tpu_run/os/glob.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run {
namespace {

constexpr double kDefaultTimeoutS = 1800;
constexpr const char* kJaxVersion = "0.10.2";

/// Stock images have a Python too old for this JAX, and some have no pip.
Strings jax_setup(const std::string& platform) {
  const auto* extra = platform == "tpu" ? "[tpu]" : platform == "gpu" ? "[cuda12]" : "";
  return {
      "command -v uv || test -x .uv/bin/uv || python3 -m pip install --quiet --target .uv uv || "
      "curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL=.uv/bin sh",
      "rm -rf .venv && PATH=$PATH:.uv/bin uv venv --no-project --python '>=3.11' .venv",
      fmt::format("PATH=$PATH:.uv/bin uv pip install --python .venv 'jax{}=={}'", extra,
                  kJaxVersion)};
}

/// Only the user can know which files a command reads, so all count unless they say.
Manifest files_that_count(const Plan& plan) {
  auto files = plan.source;
  const auto& globs = member(plan.config.values, "setup_inputs");
  if (globs.is_null()) return files;
  files.clear();
  for (const auto& glob : globs.get<Strings>()) {
    bool matched = false;
    for (const auto& file : plan.source) {
      if (!matches_glob(glob, file.first)) continue;
      files.insert(file);
      matched = true;
    }
    if (!matched)
      throw Error(fmt::format("setup_inputs: \"{}\" matches no file of the source", glob),
                  "correct the glob, or add the file to \"source\"");
  }
  return files;
}

}  // namespace

void add_setup(Job& job, const Plan& plan) {
  const auto& config = plan.config;
  if (config.values.contains("setup")) {
    job.setup = config.values["setup"].get<Strings>();
  } else if (config.worker == "jax" && config.python.empty()) {
    job.setup = jax_setup(config.platform);
  }
  job.setup_timeout = config.values.value("setup_timeout", kDefaultTimeoutS);
  if (job.setup.empty()) return;
  const Json given{plan.secrets.mask_json(job.setup), config.platform,
                   member(plan.secrets.mask_config(config), "env")};
  job.setup_content = sha256(compact_json(given) + format_manifest(files_that_count(plan)));
}

}  // namespace tpu_run
