#include "tpu_run/launch/observer.hpp"

#include <algorithm>

#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/machine.hpp"

namespace tpu_run {
namespace {

// Looks come often at first, to catch a short job, and then seldom enough to cost nothing.
constexpr double kFirstLookS = 0.005;
constexpr double kLookGrowth = 1.25;
constexpr double kLongestWaitForDeviceS = 0.1;
constexpr double kLongestWaitS = 5;

bool is_recorded_variable(const std::string& name) {
  const auto prefixes = {"JAX_",
                         "XLA_",
                         "PJRT_",
                         "TPU_",
                         "LIBTPU_",
                         "MEGASCALE_",
                         "TORCH_",
                         "NCCL_",
                         "CUBLAS_",
                         "CUDA_VISIBLE_DEVICES",
                         "OMP_NUM_THREADS",
                         "MKL_NUM_THREADS",
                         "PYTHONHASHSEED",
                         "KERAS_BACKEND"};
  return !name.starts_with("TPU_RUN_") && !is_secret_name(name) && !name.ends_with("_KEY") &&
         std::any_of(prefixes.begin(), prefixes.end(),
                     [&](const char* prefix) { return name.starts_with(prefix); });
}

}  // namespace

Json describe_environment(const Plan& plan, const Variables& worker_variables) {
  auto variables = Json::object();
  for (const auto& [name, value] : worker_variables) {
    if (is_recorded_variable(name) && !contains(plan.config.secrets, name))
      variables[name] = without_url_credentials(value);
  }
  auto environment = describe_machine();
  environment.update({{"schema_version", kSchemaVersion},
                      {"tpu_run", {{"version", TPU_RUN_VERSION}, {"compiler", __VERSION__}}},
                      {"git", plan.git},
                      {"variables", variables},
                      {"devices_held", Json::array()}});
  if (plan.assignment) {
    // A coordinator's port is new each time, which is no change of environment.
    for (const auto& [name, value] : plan.assignment->variables)
      environment["variables"].erase(name);
    if (plan.assignment->slice_step)
      environment["host_index"] = variable(worker_variables, "TPU_RUN_HOST_INDEX");
  }
  return plan.secrets.mask_json(environment);
}

Observer::Observer(const Plan& plan, const KeptProgram& program, Json environment, pid_t ancestor)
    : plan_(plan),
      program_(program),
      descendants_(ancestor),
      environment_(std::move(environment)),
      recorded_(environment_) {
  if (plan.config.worker != "native") thread_ = std::thread([this] { watch(); });
}

Json Observer::finish() {
  stop();
  // It ended before the first look.
  if (pythons_.empty() && is_python_name(program_.executable))
    adopt({program_.executable, program_.variables});
  record();
  return environment_;
}

void Observer::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stopped_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void Observer::watch() {
  std::unique_lock lock(mutex_);
  double wait = kFirstLookS;
  while (!stopped_.wait_for(lock, std::chrono::duration<double>(wait), [&] { return stopping_; })) {
    lock.unlock();
    try {
      look();
      record();
    } catch (const std::exception&) {
      recorded_ = {};  // finish() tries again, and reports the failure.
    }
    const bool lacks_device = plan_.config.platform != "cpu" && devices_.empty();
    wait = std::min(wait * kLookGrowth, lacks_device ? kLongestWaitForDeviceS : kLongestWaitS);
    lock.lock();
  }
}

void Observer::look() {
  std::optional<Python> busiest;
  for (const auto& process : descendants_.look()) {
    for (const auto& file : files_held_by(process.pid)) {
      if (platform_of_device(file) == plan_.config.platform) devices_.insert(file);
    }
    // Wrappers such as `conda run` and trackers' helpers are Pythons too, but idle ones.
    if (process.cpu_ticks < most_python_ticks_) continue;
    if (auto python = python_of(process.pid)) {
      busiest = std::move(python);
      most_python_ticks_ = process.cpu_ticks;
    }
  }
  environment_["devices_held"] = devices_;
  if (busiest) adopt(*busiest);
}

void Observer::adopt(const Python& python) {
  auto [known, is_new] = pythons_.try_emplace(python.executable);
  if (is_new) known->second = plan_.secrets.mask_json(describe_python(python));
  environment_.update(known->second);
}

void Observer::record() {
  if (environment_ == recorded_) return;
  write_atomically(plan_.root, kEnvironmentFile, pretty_json(environment_));
  recorded_ = environment_;
}

}  // namespace tpu_run
