#pragma once

#include <cstdint>
#include <limits>

#include "tpu_run/os/process_tree.hpp"

namespace tpu_run {

/// Takes a process tree from running to gone: TERM to the worker alone, since it may need its
/// children to save; TERM to what remains once it has exited; KILL to all when the grace is over.
class Stopper {
 public:
  /// `stop_file` is created just before the first TERM, for a job whose framework swallows that.
  Stopper(ProcessTree& tree, double grace, fs::path stop_file)
      : tree_(tree), grace_(grace), stop_file_(std::move(stop_file)) {}

  enum class Stacks : std::uint8_t { not_needed, wanted };
  void request_stop(Stacks stacks);
  void kill();
  /// Does whatever is due.
  void advance();

  [[nodiscard]] double next_deadline() const {
    return std::min({term_worker_at_, term_all_at_, abort_at_, kill_at_, give_up_at_});
  }
  /// Something has outlived KILL, as a process inside a stuck driver can.
  [[nodiscard]] bool gave_up() const { return gave_up_; }

 private:
  static constexpr double kNever = std::numeric_limits<double>::infinity();
  void abort_pythons() const;

  ProcessTree& tree_;
  double grace_;
  fs::path stop_file_;
  bool requested_ = false;
  bool worker_gone_ = false;
  bool gave_up_ = false;
  double term_worker_at_ = kNever;
  double term_all_at_ = kNever;
  double abort_at_ = kNever;
  double kill_at_ = kNever;
  double give_up_at_ = kNever;
};

}  // namespace tpu_run
