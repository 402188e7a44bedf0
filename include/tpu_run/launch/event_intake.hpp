#pragma once

#include <deque>
#include <functional>
#include <optional>

#include "tpu_run/dossier/event_log.hpp"
#include "tpu_run/launch/checkpoints/committer.hpp"
#include "tpu_run/launch/checkpoints/layouts.hpp"
#include "tpu_run/launch/plan.hpp"
#include "tpu_run/os/line_splitter.hpp"

namespace tpu_run {

/// Everything that becomes an event passes through here, on its way to the log and the committer:
/// the worker's own lines, readings from its output, and saves found in its checkpoint folder.
class EventIntake {
 public:
  /// `admit` is asked before each event is recorded; `recorded` is told after.
  struct Listener {
    std::function<bool(const Event&)> admit;
    std::function<void(const Event&)> recorded;
  };
  EventIntake(const Plan& plan, EventWriter& writer, Committer& committer, Console& console,
              Listener listener);

  void take_bytes(std::string_view bytes);
  void take_reading(const metrics::Reading& reading);
  void scan_layout(LayoutWatcher::Signs signs);
  /// Writes the events, then hands their checkpoints on. `last_event_at` is the Unix time of the
  /// worker's latest write of an event, as far as all those before it have been taken.
  void flush(double last_event_at);
  /// A last line needs no newline.
  void end();

 private:
  [[nodiscard]] BucketSaves* bucket_saves() const;
  void take_line(std::string_view line, bool too_long);
  void record(const Event& event, const Strings& paths = {});
  void note_checkpoint(const Event& event, const Strings& paths);
  std::optional<ReportedSave> inspect(std::string_view event, std::int64_t step,
                                      const Strings& paths);
  /// Several paths for one step are one checkpoint. They are looked at together once for a batch
  /// of events, since once for each would take quadratic time.
  void join_last_save();
  void queue(ReportedSave save, Json leaves);
  void reject(std::string_view line, std::string_view problem);

  const Plan& plan_;
  EventWriter& writer_;
  Committer& committer_;
  Console& console_;
  Listener listener_;
  StreamMask mask_;
  LineSplitter lines_{kMaxEventBytes};
  std::string repaired_;
  std::optional<LayoutWatcher> layout_;
  bool reports_own_saves_ = false;
  LayoutWatcher::Found last_save_{-1};
  /// The latest that added a path to it; empty if none has since they were joined.
  std::string joining_event_;
  std::deque<Committer::InlineSave> inline_saves_;
  std::optional<std::int64_t> last_inline_step_;
  std::vector<ReportedSave> file_saves_;
};

}  // namespace tpu_run
