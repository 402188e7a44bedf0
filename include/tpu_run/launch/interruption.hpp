#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "tpu_run/dossier/checkpoint.hpp"
#include "tpu_run/dossier/event.hpp"
#include "tpu_run/os/lockstep.hpp"

namespace tpu_run {

/// What a rehearsal does to one attempt. The job runs in lockstep, so each lands where it should.
enum class Interruption : std::uint8_t { none, kill_after_save, kill_during_save, term, timeout };

const std::map<std::string, Interruption>& interruptions_by_name();
std::string to_string(Interruption interruption);

/// Decides when. Pure: it is told what the job does, and answers with what to do to it.
class Interrupter {
 public:
  enum class Action : std::uint8_t { carry_on, stop, kill, kill_and_drop_event };

  /// `restored` is null on a fresh run.
  Interrupter(Interruption kind, const Checkpoint* restored, std::optional<std::int64_t> target)
      : kind_(kind),
        saved_step_(restored != nullptr ? restored->step : 0),
        saved_path_(restored != nullptr ? restored->path : ""),
        target_(target) {}

  Action on_event(const Event& event);
  Action on_touch(const Lockstep::Touch& touch);

 private:
  Action while_stopping(const Event& event);
  [[nodiscard]] bool may_be_a_save(const fs::path& path) const;
  [[nodiscard]] bool is_early(const Event& event) const;
  Action stop();

  Interruption kind_;
  std::int64_t saved_step_;
  fs::path saved_path_;
  std::optional<std::int64_t> target_;
  bool reports_progress_ = false;
  bool stopping_ = false;
  int events_while_stopping_ = 0;
};

}  // namespace tpu_run
