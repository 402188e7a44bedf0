#pragma once

#include <optional>

#include "tpu_run/os/keeper.hpp"

namespace tpu_run {

/// A program and all that it starts. None of it outlives this object, or this process.
class ProcessTree {
 public:
  explicit ProcessTree(const KeptProgram& program);
  ProcessTree(const ProcessTree&) = delete;
  ProcessTree& operator=(const ProcessTree&) = delete;
  ~ProcessTree();

  /// Readable when update() has news.
  [[nodiscard]] int fd() const { return socket_.get(); }
  void update();
  void order(KeeperOrder order);

  /// The ancestor of every process in the tree.
  [[nodiscard]] pid_t keeper() const { return keeper_; }
  /// The program's own process, which also leads its group.
  [[nodiscard]] std::optional<pid_t> leader() const { return leader_; }
  /// The errno of a program that never ran, as opposed to one that chose to exit 127.
  [[nodiscard]] std::optional<int> start_error() const { return start_error_; }
  [[nodiscard]] std::optional<int> returncode() const { return returncode_; }
  [[nodiscard]] bool all_gone() const { return !socket_; }

 private:
  void sweep_without_keeper();

  Fd socket_;
  pid_t keeper_ = 0;
  std::optional<pid_t> leader_;
  std::optional<int> start_error_;
  std::optional<int> returncode_;
};

}  // namespace tpu_run
