#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "tpu_run/cloud/reply.hpp"

namespace tpu_run::cloud {

constexpr std::size_t kMostCallsAtOnce = 8;

struct CallLimits {
  /// gcloud itself tries a failing server five times.
  double timeout_s = 200;
  std::function<bool()> give_up = [] { return false; };
};

/// The user's own gcloud, for one project, or for none if that is empty. It never prompts, and
/// Ctrl-C does not reach it.
class Gcloud {
 public:
  explicit Gcloud(std::string project) : project_(std::move(project)) {}

  /// From any thread.
  Reply call(const Strings& words, const CallLimits& limits = {});
  [[nodiscard]] Strings command_line(Strings words) const;
  /// Appends the calls made so far, and all later ones, to a calls.jsonl.
  void record_to(const fs::path& log);

 private:
  void record(const Strings& words, Reply& reply, double started_at);
  void flush();

  std::string project_;
  std::mutex mutex_;
  fs::path log_;
  std::string unwritten_;
  std::int64_t calls_ = 0;
  /// By command: the digest and number of its last reply, so that polling stays short on disk.
  std::map<Strings, std::pair<std::string, std::int64_t>> last_replies_;
};

Strings operator+(Strings first, const Strings& second);

}  // namespace tpu_run::cloud
