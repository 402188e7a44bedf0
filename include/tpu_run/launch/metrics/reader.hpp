#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tpu_run::metrics {

enum class Stream : std::uint8_t { out, err };

/// What the job's output said about one step. `step` counts the updates done so far.
struct Reading {
  std::int64_t step = 0;
  std::vector<std::pair<std::string, double>> values;
};

/// How far a source's step numbers can be trusted.
struct Counting {
  /// Steps count from the start of the run, not of the epoch or of this process.
  bool absolute = false;
  /// The last step is always reported, so a missed target shows.
  bool reports_last_step = false;
  /// Add this to the number in a checkpoint's name to get the updates that it holds.
  int checkpoint_offset = 0;
  /// Values average over the steps since the previous report, which a resume cuts short.
  bool averaged = false;
};

struct Options {
  std::string preset;   ///< Empty when `pattern` is given.
  std::string pattern;  ///< RE2, with named groups.
  std::int64_t resume_step = 0;
};

/// Turns a job's raw output into readings, in constant memory.
class Reader {
 public:
  using Sink = std::function<void(const Reading&)>;

  /// Throws std::invalid_argument, naming the cause, for an unknown preset or a bad pattern.
  Reader(const Options& options, Sink sink);
  ~Reader();
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  /// Bytes may be cut anywhere, and need not be text.
  void feed(Stream stream, std::string_view bytes);
  void finish();
  /// Ask again after each reading and after `finish`: some presets vouch for their steps only once
  /// the output has shown how the job counts.
  [[nodiscard]] Counting counting() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

std::vector<std::string> preset_names();

}  // namespace tpu_run::metrics
