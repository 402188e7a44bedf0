#pragma once

#include <optional>
#include <string>

#include "tpu_run/dossier/tally.hpp"
#include "tpu_run/launch/plan.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run {

// How an attempt is judged. All of these are pure functions of what was recorded.

constexpr const char* kHowToRestore =
    R"(call tpu_run.restore, load the path in TPU_RUN_RESUME_FROM, or pass it with "checkpoints": {"resume_args": ["--resume", "{resume_from}"]})";

struct Verdict {
  Status status = Status::completed;
  std::string cause;
  std::string reason;
  std::string hint;
};

/// What became of the worker's process.
struct Ending {
  /// Why we stopped it, which outranks whatever it then exited with.
  std::optional<Verdict> stop;
  std::optional<int> returncode;
  std::optional<int> start_error;
  bool target_checked = false;
};

/// What the machine showed of the platform that was asked for.
struct DeviceFacts {
  bool held = false;
  std::size_t chips = 0;
  std::optional<std::string> busy;
};

/// Whether this event, the latest in `tally`, is a reason to end the job at once.
std::optional<Verdict> find_breach(const Plan& plan, const metrics::Counting& counting,
                                   const Tally& tally, const Event& event);
bool can_check_target(const Plan& plan, const metrics::Counting& counting, const Tally& tally);
Verdict judge(const Plan& plan, const Tally& tally, const Ending& ending,
              const DeviceFacts& devices, std::string_view stderr_tail);
bool is_worth_retrying(const RunRecord& run);

Verdict timed_out(double timeout);
Verdict stalled(double stall_timeout, std::optional<std::int64_t> last_step);
Verdict stopped_by(int signal);
Verdict preempted();
Verdict slice_failed();
Verdict unwritable(const Error& error);
Verdict interrupted(Interruption interruption);

}  // namespace tpu_run
