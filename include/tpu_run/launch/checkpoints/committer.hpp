#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "tpu_run/dossier/checkpoint_store.hpp"
#include "tpu_run/dossier/seal.hpp"
#include "tpu_run/launch/checkpoints/capture.hpp"
#include "tpu_run/launch/checkpoints/save_pact.hpp"
#include "tpu_run/launch/console.hpp"
#include "tpu_run/os/append_log.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run {

/// Makes checkpoints safe on a thread of its own, so that the job never waits for the disk.
class Committer {
 public:
  struct Options {
    fs::path root;
    Identity identity;
    std::optional<std::int64_t> keep;
    bool state_at_top = false;
    std::optional<std::int64_t> restored_step;
    SavePact* pact = nullptr;
  };
  /// `events` is synced before each commit, so no checkpoint is ahead of its own history.
  Committer(Options options, const AppendLog& events, Console& console);
  Committer(const Committer&) = delete;
  Committer& operator=(const Committer&) = delete;
  ~Committer() { finish(); }

  struct InlineSave {
    SavedStep saved;
    /// The line that holds the state.
    std::string event;
    bool is_landmark = false;
  };
  /// Of those waiting, only the last two and the pact's landmarks are committed.
  void submit_inline(InlineSave save);
  void submit_files(ReportedSave save);
  void wait_for_files();
  /// Commits all that waits.
  void finish();

  [[nodiscard]] std::optional<std::int64_t> committed_step() const;
  /// Why the dossier can take no more checkpoints.
  [[nodiscard]] std::optional<Error> failure() const;
  /// After finish().
  [[nodiscard]] const KnownDigests& digests() const { return digests_; }

 private:
  struct Waiting {
    ReportedSave save;
    std::string event;  ///< Empty for a save in files.
    /// These two only for an inline save.
    std::int64_t previous_step = 0;
    bool is_landmark = false;
  };
  void submit(Waiting waiting);
  void work();
  void commit_files(ReportedSave& save);
  void commit_inline(const std::vector<Waiting>& batch);
  /// Returns the step that was the newest before.
  std::int64_t commit(std::vector<Checkpoint> checkpoints);
  void warn_if_next_will_not_fit(const ReportedSave& save);

  Options options_;
  const AppendLog& events_;
  Console& console_;
  std::optional<CheckpointStore> store_;
  KnownDigests digests_;
  bool warned_of_space_ = false;
  std::optional<std::int64_t> submitted_step_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Waiting> waiting_;
  std::size_t unfinished_file_saves_ = 0;
  bool closing_ = false;
  std::optional<std::int64_t> committed_step_;
  std::optional<Error> failure_;
  std::thread thread_;
};

}  // namespace tpu_run
