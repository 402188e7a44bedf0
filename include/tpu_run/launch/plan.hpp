#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tpu_run/config/config.hpp"
#include "tpu_run/config/secrets.hpp"
#include "tpu_run/dossier/manifest.hpp"
#include "tpu_run/launch/assignment.hpp"
#include "tpu_run/launch/checkpoints/restore.hpp"
#include "tpu_run/launch/interruption.hpp"
#include "tpu_run/launch/metrics/reader.hpp"

namespace tpu_run {

/// The settings that a command line gives, in the order in which they win.
struct ConfigSources {
  std::optional<fs::path> file;
  Json flags = Json::object();
  Strings assignments;
  /// `flags` hold a whole config, which was read from `file` earlier.
  bool flags_are_complete = false;

  /// Adds them to `settings`.
  void apply(Settings& settings) const;
  /// For a new run, which reads ./tpu-run.json unless another file is named.
  [[nodiscard]] Settings fresh_settings() const;
};

/// Source that was chosen and copied earlier, to run in place of the working folder's.
struct FrozenSource {
  fs::path folder;
  Json git;
};

struct LaunchRequest {
  ConfigSources sources;
  std::optional<fs::path> run_dir;
  bool resume = false;
  /// Of "source", "params" and "inputs".
  Strings allow_change;
  /// A recovery.json from `check`, for the dossier to carry.
  std::optional<fs::path> recovery;
  /// A run whose frozen source says which files are the job's, and which it has merely written.
  std::optional<fs::path> like;
  /// Set in a rehearsal.
  std::optional<Interruption> interruption;
  /// The job's program and inputs are on another host, which will look at them itself.
  bool runs_elsewhere = false;
  /// Names at the top of the run's folder that someone else looks after.
  Strings not_ours;
  std::optional<Assignment> assignment;
  /// These two only with `runs_elsewhere`.
  std::optional<FrozenSource> frozen;
  bool host_fetches_weights = false;
};

/// What a resume starts from.
struct Resumption {
  RunRecord previous;
  RestorePoint point;
  /// Found by this resume's audit.
  Strings mismatches;
  /// Changes that were allowed, such as "params.seed (3 to 7)".
  Strings changes;
  /// The last attempt saved at the target, and only lacked its end.
  bool nothing_to_run = false;
  /// Of a whole slice: each saving host's part of the checkpoint.
  std::vector<Checkpoint> parts;
  /// For a slice and its hosts: a later step was common to all, and a part of it is damaged.
  /// A host is also told so if it sat out the last attempt, in which that may have been found.
  bool went_back = false;
};

/// All that an attempt needs. Making one changes nothing on disk; every refusal happens there.
struct Plan {
  Config config;
  Secrets secrets;
  fs::path root;
  /// `root` is only a proposal: if another launch takes it first, a number is added.
  bool root_is_generated = false;
  std::string run_id;
  Identity identity;
  Manifest source;
  /// What its paths are relative to; empty for the working folder.
  fs::path source_folder;
  InputDigests inputs;
  Json git;
  Json recovery;
  /// As far as it is known before the job has printed anything.
  metrics::Counting counting;
  std::optional<Interruption> interruption;
  std::optional<Resumption> resumption;
  Strings not_ours;
  std::optional<Assignment> assignment;

  [[nodiscard]] const Checkpoint* restored() const;
  [[nodiscard]] std::int64_t resume_step() const;
  [[nodiscard]] bool in_slice() const { return assignment && assignment->slice_step; }
  [[nodiscard]] bool follows_leader() const { return assignment && assignment->leader_root; }
  [[nodiscard]] bool reads_metrics() const {
    return !config.metrics_preset.empty() || !config.metrics_pattern.empty();
  }
  [[nodiscard]] metrics::Options metrics_options() const;
};

Plan plan_launch(const LaunchRequest& request);
/// The attempt after one that this process has just sealed, under the lock that it still holds.
/// With no checkpoint, it starts over.
Plan plan_retry(const Plan& last, const LaunchRequest& request);

/// Throws Error unless a new run may use the folder.
void require_unused(const fs::path& root, const Strings& not_ours = {});
/// Throws Error if there is none under runs/.
Dossier newest_run();
[[noreturn]] void refuse_busy(const fs::path& root);

}  // namespace tpu_run
