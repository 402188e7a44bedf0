#include "tpu_run/dossier/summary.hpp"

#include <algorithm>
#include <cmath>

#include "tpu_run/dossier/dossier.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run {
namespace {

Json measured(std::optional<double> value) { return value ? json_number(*value) : Json(); }

Json measured_count(std::optional<double> value) {
  const bool whole = value && std::abs(*value) < 9e15 && *value == std::floor(*value);
  return whole ? Json(static_cast<std::int64_t>(*value)) : measured(value);
}

Json ratio(std::optional<double> amount, std::optional<double> base) {
  return amount && base > 0.0 ? json_number(*amount / base.value_or(1)) : Json();
}

Json total_of(const RunRecord& run, std::optional<std::int64_t> updates, const Json& earlier) {
  const auto earlier_number = [&](const char* key) {
    return number_from_json(member(earlier, key));
  };
  auto furthest = earlier_number("updates");
  auto replayed = earlier_number("replayed_updates");
  if (updates) {
    const auto start = static_cast<double>(run.resume_step);
    const auto end = start + static_cast<double>(*updates);
    replayed = replayed.value_or(0) + std::max(0.0, std::min(furthest.value_or(0), end) - start);
    furthest = std::max(furthest.value_or(0), end);
  }
  return {{"attempts", run.attempt},
          {"updates", measured_count(furthest)},
          {"replayed_updates", measured_count(replayed)},
          {"wall_s", json_number(earlier_number("wall_s").value_or(0) + run.wall_s.value_or(0))}};
}

}  // namespace

Json summarize(const Tally& tally, const RunRecord& run, const Json& earlier_total) {
  std::optional<std::int64_t> last_step;
  std::optional<std::int64_t> updates;
  std::optional<std::int64_t> uncheckpointed;
  if (tally.reached_step || tally.started || run.counts_steps) {
    last_step = tally.reached_step.value_or(run.resume_step);
    // A job may report only every hundredth step, or count from zero.
    updates = std::max(*last_step - run.resume_step, tally.rising_steps);
    uncheckpointed = std::max<std::int64_t>(*last_step - run.checkpoint_step.value_or(0), 0);
  }
  return {{"schema_version", kSchemaVersion},
          {"status", run.status},
          {"wall_s", run.wall_s},
          {"updates", updates},
          {"examples", measured_count(tally.examples)},
          {"last_step", last_step},
          {"checkpoint_step", run.checkpoint_step},
          {"uncheckpointed_updates", uncheckpointed},
          {"update_s", measured(tally.update_s)},
          {"update_examples_per_s", ratio(tally.examples, tally.update_s)},
          {"job_examples_per_s", ratio(tally.examples, run.wall_s)},
          {"update_duty_fraction", ratio(tally.update_s, run.wall_s)},
          {"compile_warmup_s", measured(tally.compile_warmup_s)},
          {"last_loss", measured(tally.last_loss)},
          {"first_non_finite_step", tally.first_non_finite_step},
          {"held_out_mse", measured(tally.held_out_mse)},
          {"backend", tally.backend.empty() ? Json() : Json(tally.backend)},
          {"device_count", tally.device_count},
          {"bad_events", run.bad_events},
          {"total", total_of(run, updates, earlier_total)}};
}

Json read_earlier_total(const fs::path& root, const RunRecord& run) {
  try {
    return member(read_json_object_if_any(root / history_prefix(run.attempt - 1) / kSummaryFile),
                  "total");
  } catch (const Error&) {
    // The manifest reports that damage. It must not keep this attempt from being recorded.
    return {};
  }
}

}  // namespace tpu_run
