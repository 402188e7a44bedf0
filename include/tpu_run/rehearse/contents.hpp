#pragma once

#include <vector>

#include "tpu_run/dossier/checkpoint.hpp"
#include "tpu_run/os/environment.hpp"
#include "tpu_run/rehearse/snapshot.hpp"

namespace tpu_run {

/// A committed checkpoint, and the dossier that it lies in.
struct StoredCheckpoint {
  fs::path root;
  Checkpoint record;
};

struct Contents {
  Snapshot leaves;
  /// Digests of the files that could not be understood.
  Manifest unread;
};

/// Opens checkpoints of files with the job's own Python, in one process. Runs none of the job's
/// code.
class ContentReader {
 public:
  /// `python` is the interpreter that the job ran, if that is known and still there.
  ContentReader(const Json& python, Variables variables, Tolerance tolerance);

  std::vector<Contents> read(const std::vector<StoredCheckpoint>& checkpoints);
  /// Why Python gave no answer, if it did not.
  [[nodiscard]] const std::string& failure() const { return failure_; }

 private:
  std::string python_;
  Variables variables_;
  Tolerance tolerance_;
  std::string failure_;
};

}  // namespace tpu_run
