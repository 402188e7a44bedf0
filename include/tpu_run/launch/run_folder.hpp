#pragma once

#include <vector>

#include "tpu_run/launch/plan.hpp"
#include "tpu_run/os/lock.hpp"

namespace tpu_run {

/// A new run's folder, which is taken back unless keep() is called.
class NewFolder {
 public:
  explicit NewFolder(Plan& plan);
  NewFolder(const NewFolder&) = delete;
  NewFolder& operator=(const NewFolder&) = delete;
  ~NewFolder() { take_back(); }

  /// It is empty and locked, so all that appears in it from now on is ours.
  void own_contents(const fs::path& root) { owned_ = root; }
  void keep() {
    owned_.clear();
    made_.clear();
  }

 private:
  void take_back() const;

  std::vector<fs::path> made_;
  fs::path owned_;
  Strings not_ours_;
};

/// Throws Error if another launcher has the folder, or has used it since the plan was made.
Lock lock_run(const Plan& plan);

}  // namespace tpu_run
