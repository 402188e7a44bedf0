#pragma once

#include <string_view>

#include "tpu_run/config/secrets.hpp"
#include "tpu_run/launch/console.hpp"
#include "tpu_run/launch/metrics/reader.hpp"
#include "tpu_run/os/append_log.hpp"
#include "tpu_run/os/pipe.hpp"

namespace tpu_run {

/// One of the job's two streams, on its way from the pipe to its log and to the console.
class JobOutput {
 public:
  JobOutput(const fs::path& log, metrics::Stream stream, const Secrets& secrets, Console& console)
      : pipe(Pipe::unnamed()), log_(log), stream_(stream), mask_(secrets), console_(console) {}

  /// `reader` may be null.
  void take(std::string_view bytes, metrics::Reader* reader) {
    const auto masked = mask_.feed(bytes);
    if (reader != nullptr) reader->feed(stream_, masked);
    append(masked);
  }

  void end() { append(mask_.finish()); }
  [[nodiscard]] AppendLog& log() { return log_; }

  Pipe pipe;

 private:
  void append(std::string_view masked) {
    if (masked.empty()) return;
    log_.append(masked);
    console_.echo(log_.fd(), log_.size() - masked.size(), log_.size());
  }

  AppendLog log_;
  metrics::Stream stream_;
  StreamMask mask_;
  Console& console_;
};

}  // namespace tpu_run
