#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tpu_run/dossier/claims.hpp"
#include "tpu_run/dossier/ledger.hpp"
#include "tpu_run/dossier/run_record.hpp"
#include "tpu_run/dossier/tally.hpp"
#include "tpu_run/report/metrics.hpp"
#include "tpu_run/report/pace.hpp"

namespace tpu_run::report {

struct Attempt {
  RunRecord run;
  Json environment;
  Tally tally;
  Metrics metrics;
  Pace pace;
  /// The steps of the saves that the job reported.
  std::vector<double> saves;
  /// A later attempt made the steps after this one again.
  double lasted_until = std::numeric_limits<double>::infinity();
  /// Of stderr, or of stdout or the set-up where that is empty; only if it did not complete.
  std::string log_tail;
  std::string log_name;

  void add(const Event& event);
  /// Up to its last event, if it has no recorded end.
  [[nodiscard]] double wall_s() const;
  /// The start of one of its series, which no later attempt replaced.
  [[nodiscard]] std::span<const Point> kept(const Series& series) const;
  /// "4 × v6e on 2 hosts", or the processor.
  [[nodiscard]] std::string hardware() const;
};

/// All that a dossier tells of a run, over all its attempts.
struct Story {
  fs::path root;
  /// The folder's name, or its path where two runs share a name.
  std::string label;
  Verification verification;
  Json config;
  /// Never empty.
  std::vector<Attempt> attempts;
  /// Nothing unless a machine was requested for this very run.
  std::optional<Ledger> rental;
  /// What could not be read. The rest is told all the same.
  Strings problems;

  [[nodiscard]] const RunRecord& run() const { return attempts.back().run; }
  /// The last attempt that ran the job.
  [[nodiscard]] const Attempt& last_job() const;
  [[nodiscard]] bool is_proven(std::string_view claim) const;
  [[nodiscard]] bool is_damaged() const;
  [[nodiscard]] std::optional<std::int64_t> reached_step() const;
  /// The last value that no later attempt replaced.
  [[nodiscard]] std::optional<double> last_value(std::string_view metric) const;
};

/// Its folder, as a page may name it. That of a published copy tells nothing of the folders above.
fs::path shown_path(const Story& story);

/// Changes nothing, and reads no file that a link leads to outside the dossier. Throws Error only
/// for a folder that is no dossier, or one of a later format.
Story read_story(const fs::path& root);
std::vector<Story> read_stories(const Strings& roots);
/// The names of all their metrics but `time`, with `loss` first.
Strings metric_names(const std::vector<Story>& stories);

}  // namespace tpu_run::report
