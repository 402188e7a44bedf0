#pragma once

#include <optional>
#include <string>

#include "tpu_run/report/story.hpp"

namespace tpu_run::report {

/// What a run measured, in seconds. Only the attempts like its last job count: the same platform,
/// hardware, code and params.
struct Pilot {
  /// Throws Error unless the dossier verifies and has timed steps.
  explicit Pilot(const Story& story);

  std::string label;
  std::string id;
  std::string platform;
  std::string where;
  /// The `tpu` claim is proven.
  bool on_tpu = false;
  /// As the catalogue names it; empty if it is not known.
  std::string accelerator;
  std::string zone;
  Status status = Status::completed;
  std::optional<double> target_step;
  /// The commit or the digest of its code, in words.
  std::string revision;

  double timed_steps = 0;
  double step_s = 0;
  double saving_s_per_step = 0;
  std::optional<double> steps_between_saves;
  /// From an attempt's opening to its first step, and from its last step or save to its end.
  double start_s = 0;
  double compile_s = 0;
  double end_s = 0;
  /// Paid time before the first attempt, and after or between attempts. Only a rental has these.
  std::optional<double> setup_s;
  std::optional<double> idle_s;
};

}  // namespace tpu_run::report
