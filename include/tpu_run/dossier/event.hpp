#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "tpu_run/os/json.hpp"

namespace tpu_run {

constexpr std::size_t kMaxEventBytes = 4U << 20U;

/// What the launcher needs of one line of JSON, read without building the whole value.
struct Event {
  enum class Kind : std::uint8_t {
    started,
    restored,
    ready,
    progress,
    checkpoint,
    completed,
    failed,
    other
  };

  Kind kind = Kind::other;
  std::optional<std::int64_t> step;
  std::optional<double> loss;
  std::optional<double> examples;
  std::optional<double> update_s;
  std::optional<double> seq;
  std::optional<double> time;
  std::optional<double> sharded_devices;
  /// A short hash of the `state_hash` field; 0 if there is none.
  std::size_t state_hash = 0;
  bool has_state = false;
  bool has_path = false;
  bool has_launcher_keys = false;
  /// The launcher made it, from the job's output or its checkpoint folder.
  bool inferred = false;
  /// The line itself, which must outlive this.
  std::string_view text;

  /// The whole event, for the fields that are rarely needed.
  [[nodiscard]] Json json() const { return Json::parse(text); }
};

struct ParsedEvent {
  Event event;
  /// Why the line is not an event; empty if it is one.
  std::string_view problem;
};

ParsedEvent parse_event(std::string_view line);

/// A worker's line as strict JSON in UTF-8, with its own `seq` and `time` out of the launcher's
/// way. The event's text is part of `line` or of `storage`.
ParsedEvent parse_worker_event(std::string_view line, std::string& storage);

}  // namespace tpu_run
