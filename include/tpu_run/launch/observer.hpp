#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <thread>

#include "tpu_run/launch/plan.hpp"
#include "tpu_run/launch/python.hpp"
#include "tpu_run/os/keeper.hpp"
#include "tpu_run/os/processes.hpp"

namespace tpu_run {

/// environment.json, as far as it is known before the worker starts.
Json describe_environment(const Plan& plan, const Variables& worker_variables);

/// Watches a job from outside, for the device files that it holds and the Python that does its
/// work, and keeps environment.json up to date.
class Observer {
 public:
  Observer(const Plan& plan, const KeptProgram& program, Json environment, pid_t ancestor);
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  ~Observer() { stop(); }

  /// The final environment. Throws Error if it cannot be written.
  Json finish();

 private:
  void stop();
  void watch();
  void look();
  void adopt(const Python& python);
  void record();

  const Plan& plan_;
  const KeptProgram& program_;
  Descendants descendants_;
  Json environment_;
  Json recorded_;
  std::set<std::string> devices_;
  std::map<fs::path, Json> pythons_;
  std::int64_t most_python_ticks_ = -1;

  std::mutex mutex_;
  std::condition_variable stopped_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tpu_run
