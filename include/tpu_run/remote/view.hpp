#pragma once

#include <optional>

#include "tpu_run/dossier/followed_log.hpp"
#include "tpu_run/dossier/names.hpp"
#include "tpu_run/launch/console.hpp"
#include "tpu_run/os/line_splitter.hpp"

namespace tpu_run {

/// Shows a run from its local dossier, as a launcher shows its own job.
class View {
 public:
  explicit View(fs::path root) : root_(std::move(root)) {}
  View(const View&) = delete;
  View& operator=(const View&) = delete;
  ~View() { console_.finish(); }

  void note(std::string message) { console_.note(std::move(message)); }
  /// Whole lines of it, each behind the host's name.
  void show_setup(const std::string& host, std::string_view bytes);
  void show_output();
  void show_progress();

 private:
  fs::path root_;
  FollowedLog out_{root_ / kStdoutFile};
  FollowedLog err_{root_ / kStderrFile};
  LineSplitter setup_lines_{1000};
  std::optional<std::pair<double, std::int64_t>> first_step_;
  double next_progress_at_ = 0;
  Console console_;
};

}  // namespace tpu_run
