#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tpu_run/dossier/event.hpp"

namespace tpu_run {

/// All that one attempt's events add up to, in constant space.
struct Tally {
  void add(const Event& event);

  std::int64_t events = 0;
  std::optional<double> last_time;

  bool started = false;
  std::string backend;
  std::optional<std::int64_t> device_count;
  std::optional<std::int64_t> process_count;
  std::int64_t sharded_devices = 0;
  std::optional<double> compile_warmup_s;

  /// Of progress events.
  std::optional<std::int64_t> highest_step;
  std::int64_t rising_steps = 0;
  bool own_progress = false;
  /// The highest step in any event.
  std::optional<std::int64_t> reached_step;
  /// The highest step that the worker itself reported.
  std::optional<std::int64_t> own_step;

  std::optional<double> examples;
  std::optional<double> update_s;
  std::optional<double> last_loss;
  std::optional<std::int64_t> first_non_finite_step;
  std::optional<double> held_out_mse;
  bool completed = false;
  bool failed = false;
  std::string failure_kind;
  std::string failure_message;

 private:
  void add_progress(const Event& event);
  void add_started(const Json& event);
};

}  // namespace tpu_run
