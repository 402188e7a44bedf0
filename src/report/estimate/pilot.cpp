#include "tpu_run/report/estimate/pilot.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "tpu_run/cloud/catalogue.hpp"
#include "tpu_run/dossier/slice.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/report/spending.hpp"
#include "tpu_run/report/wording.hpp"

namespace tpu_run::report {
namespace {

bool are_alike(const Attempt& a, const Attempt& b) {
  return a.run.platform == b.run.platform && a.tally.backend == b.tally.backend &&
         a.hardware() == b.hardware() && a.run.identity.worker_hash == b.run.identity.worker_hash &&
         a.run.identity.config_hash == b.run.identity.config_hash;
}

std::string accelerator_of(const Attempt& job) {
  std::string model;
  std::int64_t chips = 0;
  for (const auto& chip : member(job.environment, "accelerators")) {
    if (member(chip, "platform") != "tpu") continue;
    model = json_text(member(chip, "model"));
    ++chips;
  }
  if (const auto slice = slice_in(job.environment); slice && !slice->rehearsed)
    chips *= std::ssize(slice->hosts);
  // Some generations are named by their cores, two to a chip.
  for (const auto count : {chips, 2 * chips}) {
    try {
      const auto found = cloud::find_accelerator(fmt::format("{}-{}", model, count), std::nullopt);
      if (found.chips == chips) return found.name;
    } catch (const Error&) {
      continue;
    }
  }
  return "";
}

std::string revision_of(const Attempt& job) {
  const auto& git = member(job.environment, "git");
  auto digest = "code digest " + job.run.identity.worker_hash.substr(0, 12);
  if (!member(git, "commit").is_string()) return digest;
  return fmt::format("git commit {}{}; {}", json_text(member(git, "commit")),
                     member(git, "dirty") == true ? ", with uncommitted changes" : "", digest);
}

void time_steps(Pilot& pilot, const fs::path& root, const std::vector<const Attempt*>& attempts) {
  double stepping_s = 0;
  double saving_s = 0;
  for (const auto* attempt : attempts) {
    const auto& pace = attempt->pace;
    const auto steps = pace.last_step() - static_cast<double>(attempt->run.resume_step);
    // Steps that were all reported in one moment have only the job's own timing.
    if (pace.rates().empty() && attempt->tally.update_s > 0.0 && steps > 0) {
      pilot.timed_steps += steps;
      stepping_s += *attempt->tally.update_s;
    } else if (!pace.rates().empty()) {
      pilot.timed_steps += pace.timed_steps();
      stepping_s += pace.timed_steps() * pace.step_s().value_or(0);
      saving_s += pace.saving_between_steps_s();
    }
  }
  if (pilot.timed_steps <= 0 || stepping_s <= 0 || !std::isfinite(stepping_s))
    throw Error(
        fmt::format("{} has no timed steps to estimate from", root.string()),
        "a pilot must report its steps (docs/jobs.md), and take a second or more over them");
  pilot.step_s = stepping_s / pilot.timed_steps;
  pilot.saving_s_per_step = saving_s / pilot.timed_steps;
}

/// A stop or the end adds a save out of turn, so the longest gap is the job's own.
std::optional<double> steps_between_saves(const Attempt& attempt) {
  const std::set saves(attempt.saves.begin(), attempt.saves.end());
  // A lone save at the end says nothing of how often a longer run would save.
  if (saves.empty() || *saves.begin() >= attempt.pace.last_step()) return std::nullopt;
  double longest = 1;
  auto previous = static_cast<double>(attempt.run.resume_step);
  for (const double step : saves) longest = std::max(longest, step - std::exchange(previous, step));
  return longest;
}

/// The slowest start counts, since a new machine has no compile cache.
void time_overheads(Pilot& pilot, const std::vector<const Attempt*>& attempts) {
  for (const auto* attempt : attempts) {
    const auto seconds = seconds_of(*attempt);
    pilot.start_s = std::max(pilot.start_s, seconds[Phase::setup]);
    pilot.compile_s = std::max(pilot.compile_s, seconds[Phase::compile]);
    if (attempt->run.status == Status::completed)
      pilot.end_s = seconds[Phase::idle] + attempt->pace.saving_at_end_s();
    pilot.steps_between_saves = std::max(pilot.steps_between_saves, steps_between_saves(*attempt));
  }
}

void read_rental(Pilot& pilot, const Story& story) {
  const auto spending = spending_of(story, unix_time_s());
  if (spending.machines_used == 0) return;
  pilot.setup_s = spending.outside_attempts[Phase::setup] / spending.machines_used;
  pilot.idle_s = spending.outside_attempts[Phase::idle] / spending.machines_used;
  for (const auto& lease : story.rental->leases) {
    if (lease.paid_from) pilot.zone = lease.zone;
  }
  if (pilot.accelerator.empty()) pilot.accelerator = story.rental->accelerator;
}

}  // namespace

Pilot::Pilot(const Story& story)
    : label(story.label),
      id(story.verification.id),
      platform(story.last_job().run.platform),
      where(where_it_ran(story)),
      on_tpu(story.is_proven("tpu")),
      status(story.run().status),
      target_step(story.run().target_step),
      revision(revision_of(story.last_job())) {
  require_integrity(story.root, story.verification);
  const auto& job = story.last_job();
  if (on_tpu) accelerator = accelerator_of(job);
  std::vector<const Attempt*> attempts;
  for (const auto& attempt : story.attempts) {
    if (are_alike(attempt, job)) attempts.push_back(&attempt);
  }
  time_steps(*this, story.root, attempts);
  time_overheads(*this, attempts);
  read_rental(*this, story);
}

}  // namespace tpu_run::report
