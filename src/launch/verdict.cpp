#include "tpu_run/launch/verdict.hpp"

#include <algorithm>
#include <csignal>
#include <system_error>

#include "tpu_run/os/signals.hpp"

namespace tpu_run {
namespace {

Verdict failed(std::string cause, std::string reason, std::string hint) {
  return {Status::failed, std::move(cause), std::move(reason), std::move(hint)};
}

Verdict did_not_restore(const Plan& plan, std::string_view instead) {
  return failed(
      "did_not_restore",
      fmt::format("the job was to resume from step {}, but it {}", plan.resume_step(), instead),
      kHowToRestore);
}

std::string last_line(std::string_view text) {
  // JAX ends a traceback with a footer of its own.
  text = trim(text.substr(0, text.rfind("--------------------\nFor simplicity, JAX")));
  return std::string(trim(text.substr(text.find_last_of("\r\n") + 1)).substr(0, 300));
}

std::string how_it_failed(const Tally& tally, int returncode, std::string_view stderr_tail) {
  if (!tally.failure_message.empty()) return tally.failure_message;
  auto how = returncode < 0   ? fmt::format("the job was ended by {}", signal_name(-returncode))
             : returncode > 0 ? fmt::format("the job exited with code {}", returncode)
                              : "the job reported a failure";
  if (returncode == -SIGKILL) return how + ", which may mean that memory ran out";
  const auto line = last_line(stderr_tail);
  return line.empty() ? how : fmt::format("{}: {}", how, line);
}

std::string upper_name(const Plan& plan) { return plan.config.platform == "tpu" ? "TPU" : "GPU"; }

Verdict no_such_device(const Plan& plan, std::string_view how) {
  return failed("no_backend",
                fmt::format("this machine has no {}, and nothing falls back to the CPU ({})",
                            upper_name(plan), how),
                fmt::format("rehearse here with --platform cpu, then run this on a machine with a "
                            "{}; `tpu-run doctor` shows what this one has",
                            upper_name(plan)));
}

Verdict judge_failure(const Plan& plan, const Tally& tally, const std::string& how,
                      const DeviceFacts& devices, bool reached_backend) {
  if (!reached_backend && devices.chips == 0) return no_such_device(plan, how);
  if (devices.busy && !tally.highest_step) {
    return failed(
        "device_busy",
        fmt::format("the {} seems to be in use: {} ({})", upper_name(plan), *devices.busy, how),
        "end that process, or have the file's owner remove it; `tpu-run doctor` shows when it is "
        "free");
  }
  if (tally.failure_kind == "missing_jax" || tally.failure_kind == "no_backend") {
    const auto* extra = plan.config.platform == "tpu"   ? "[tpu]"
                        : plan.config.platform == "gpu" ? "[cuda12]"
                                                        : "";
    return failed(
        "no_backend", how,
        fmt::format(
            "run `python3 -m pip install 'jax{}'`, or name a Python that has it: --set python=PATH",
            extra));
  }
  return failed("job_failed", how, "");
}

}  // namespace

std::optional<Verdict> find_breach(const Plan& plan, const metrics::Counting& counting,
                                   const Tally& tally, const Event& event) {
  const auto& config = plan.config;
  if (event.kind == Event::Kind::started) {
    if (!tally.backend.empty() && tally.backend != config.platform) {
      return failed("wrong_backend",
                    fmt::format("the job reported the backend {}, but {} was asked for",
                                tally.backend, config.platform),
                    "look for code that sets JAX_PLATFORMS or PJRT_DEVICE itself; `tpu-run doctor` "
                    "shows this machine's chips");
    }
    if (tally.device_count && tally.device_count < config.min_devices) {
      return failed("too_few_devices",
                    fmt::format("the job sees {} device(s), and min_devices is {}",
                                *tally.device_count, config.min_devices),
                    "lower min_devices, or use a larger machine");
    }
  }
  if (plan.resume_step() == 0) return std::nullopt;
  const auto step = event.step.value_or(0);
  if (event.kind == Event::Kind::restored && step != plan.resume_step())
    return did_not_restore(plan, fmt::format("restored step {}", step));
  const bool counts_from_start = !event.inferred || counting.absolute;
  // Step 0 alone may be a log line from before the restore.
  const bool is_first_update =
      step > 0 &&
      (event.kind == Event::Kind::progress ? tally.highest_step == step
                                           : event.kind == Event::Kind::checkpoint &&
                                                 !tally.highest_step && tally.own_step == step);
  if (counts_from_start && is_first_update && step < plan.resume_step()) {
    return did_not_restore(plan, fmt::format("started again at step {}", step));
  }
  return std::nullopt;
}

bool can_check_target(const Plan& plan, const metrics::Counting& counting, const Tally& tally) {
  const bool preset_can_tell =
      counting.absolute && counting.reports_last_step && tally.highest_step;
  return plan.config.steps && (plan.config.built_in() || tally.own_step || preset_can_tell);
}

Verdict judge(const Plan& plan, const Tally& tally, const Ending& ending,
              const DeviceFacts& devices, std::string_view stderr_tail) {
  if (ending.stop) return *ending.stop;
  if (ending.start_error) {
    return failed(
        "not_started",
        fmt::format("the job could not be started: {}",
                    std::generic_category().message(*ending.start_error)),
        ending.start_error == E2BIG
            ? "Linux takes 128 KiB for one argument or variable, and about 2 MB for all; put the "
              "long one into a file"
            : "check the script's #! line: the interpreter must exist, and the line must not "
              "end in a carriage return");
  }
  if (!ending.returncode)
    return failed("keeper_lost", "the keeper process was killed, so the job was ended too", "");
  const auto& config = plan.config;
  const bool reached_backend =
      config.platform == "cpu" || devices.held || tally.backend == config.platform;
  if (*ending.returncode != 0 || tally.failed) {
    return judge_failure(plan, tally, how_it_failed(tally, *ending.returncode, stderr_tail),
                         devices, reached_backend);
  }
  if (!reached_backend) {
    return failed(
        "no_backend",
        fmt::format("the job exited with code 0, but neither reported the backend {} nor held a {} "
                    "device{}",
                    config.platform, upper_name(plan),
                    devices.chips == 0 ? "; this machine has none" : ""),
        fmt::format(
            R"(try --platform cpu; a job in a container reports its backend by appending {{"event":"started","backend":"{}"}} to $TPU_RUN_EVENTS)",
            config.platform));
  }
  if (const auto reached = (config.metrics_preset.empty() ? tally.own_step : tally.reached_step)
                               .value_or(plan.resume_step());
      ending.target_checked && reached < config.steps) {
    return failed("target_missed",
                  fmt::format("the job exited with code 0 at step {}, short of its target of {}",
                              reached, config.steps.value_or(0)),
                  "a job that reports only some steps should end with a `completed` event that has "
                  "the last one");
  }
  return {};
}

bool is_worth_retrying(const RunRecord& run) {
  return contains(Strings{"job_failed", "target_missed", "keeper_lost", "stalled", "device_busy"},
                  run.cause);
}

Verdict timed_out(double timeout) {
  return {Status::timed_out, "timeout",
          fmt::format("the timeout of {} ran out", human_duration(timeout)),
          "give it a longer --timeout"};
}

Verdict stalled(double stall_timeout, std::optional<std::int64_t> last_step) {
  return {Status::stalled, "stalled",
          fmt::format("{} for {}",
                      last_step ? fmt::format("no step followed step {}", *last_step)
                                : "the job showed no progress",
                      human_duration(stall_timeout)),
          "a Python job's stacks are at the end of stderr.log; if it was only slow, raise "
          "stall_timeout"};
}

Verdict stopped_by(int signal) {
  return {Status::stopped, "signal", fmt::format("stopped by {}", signal_name(signal)), ""};
}

Verdict preempted() { return {Status::preempted, "preempted", "its machine was taken away", ""}; }
Verdict slice_failed() {
  return {Status::stopped, "slice_failed", "ended because another host of the slice failed", ""};
}

Verdict unwritable(const Error& error) {
  return failed("write_failed", error.what(), error.hint());
}

Verdict interrupted(Interruption interruption) {
  const auto status = interruption == Interruption::term      ? Status::stopped
                      : interruption == Interruption::timeout ? Status::timed_out
                                                              : Status::failed;
  return {status, to_string(interruption),
          fmt::format("interrupted on purpose: {}", to_string(interruption)), ""};
}

}  // namespace tpu_run
