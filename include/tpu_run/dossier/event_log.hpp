#pragma once

#include <functional>
#include <optional>
#include <string>

#include "tpu_run/dossier/tally.hpp"
#include "tpu_run/os/append_log.hpp"

namespace tpu_run {

/// Writes events.jsonl, and keeps aside the lines that are not events.
class EventWriter {
 public:
  explicit EventWriter(const fs::path& root);

  /// Adds `seq` and `time`. Nothing is written before flush().
  void add(Event event);
  void add_bad(std::string_view line, std::string_view problem);
  /// After a failure, the file and the tally both end at the flush before.
  void flush();

  [[nodiscard]] const Tally& tally() const { return tally_; }
  [[nodiscard]] std::int64_t bad_lines() const { return bad_lines_; }
  [[nodiscard]] AppendLog& log() { return log_; }

 private:
  fs::path root_;
  AppendLog log_;
  std::optional<AppendLog> bad_log_;
  Tally tally_;
  Tally flushed_tally_;
  std::string batch_;
  std::string batch_time_;
  std::int64_t bad_lines_ = 0;
};

struct EventLogContents {
  Tally tally;
  /// Where the last whole line ends. What follows was torn by a crash.
  std::uint64_t whole_bytes = 0;
  std::string torn;
  /// The first whole line that is not the event that should be there; empty if none.
  std::string damage;
};

using EventSink = std::function<void(const Event&)>;
/// In constant memory. A file that is not there has no events.
EventLogContents read_event_log(const fs::path& path, const EventSink& sink = {});
/// The tally of the last few events only, at the same cost for a log of any length.
Tally read_recent_events(const fs::path& path);

}  // namespace tpu_run
