#include "tpu_run/rehearse/divergence.hpp"

#include <re2/re2.h>

namespace tpu_run {
namespace {

using Method = StateComparer::Method;

/// Any other number could be a rate, or an average over this process's steps alone.
bool follows_from_state(const std::string& metric, bool averaged) {
  static const RE2 kTraining(
      R"((?i)loss|acc|^lr$|learning_rate|norm|perplexity|^ema|scale|mse|error)");
  static const RE2 kOfThisProcess(R"((?i)time|sec|_s$|_ms$|running|avg|mean|total|best)");
  return RE2::PartialMatch(metric, kTraining) && !RE2::PartialMatch(metric, kOfThisProcess) &&
         !(averaged && metric == "train_loss");
}

/// Nothing if the two have no value in common.
std::optional<Strings> differing_metrics(const StepReport& a, const StepReport& b,
                                         const MetricRules& rules) {
  std::optional<Strings> names;
  const auto note = [&](const std::string& name, bool equal) {
    if (!names) names.emplace();
    if (!equal) names->push_back(name);
  };
  for (const auto& [name, value] : a.values) {
    const auto other = b.values.find(name);
    if (other != b.values.end() && follows_from_state(name, rules.averaged))
      note(name, rules.tolerance.accepts(value, other->second));
  }
  if (rules.tolerance.exact() && !a.state_hash.empty() && !b.state_hash.empty())
    note("state_hash", a.state_hash == b.state_hash);
  return names;
}

/// False if there was nothing to compare.
bool compare_metrics(Divergence& found, const AttemptTrace& attempt, const AttemptTrace& reference,
                     const MetricRules& rules) {
  bool compared = false;
  bool skip_one = rules.averaged && attempt.run.resume_step > 0;
  const auto compare = [&](std::int64_t step, const StepReport& ours, const StepReport& theirs) {
    auto names = differing_metrics(ours, theirs, rules);
    if (!names || std::exchange(skip_one, false)) return;
    compared = true;
    if (names->empty() || found.metrics_step) return;
    found.metrics_step = step;
    found.metrics = std::move(*names);
  };
  if (rules.aligned) {
    for (const auto& [step, report] : attempt.steps) {
      if (const auto other = reference.steps.find(step); other != reference.steps.end())
        compare(step, report, other->second);
    }
  } else if (attempt.run.status == Status::completed && !attempt.steps.empty() &&
             !reference.steps.empty() && reference.steps_rise) {
    compare(reference.steps.rbegin()->first, attempt.steps.rbegin()->second,
            reference.steps.rbegin()->second);
  }
  return compared;
}

}  // namespace

std::vector<StateComparer::Pair> common_saves(const AttemptTrace& attempt,
                                              const AttemptTrace& reference) {
  std::vector<StateComparer::Pair> pairs;
  for (const auto& [step, save] : attempt.saves) {
    const auto other = reference.saves.find(step);
    if (other != reference.saves.end() && (step > attempt.run.resume_step))
      pairs.emplace_back(&save, &other->second);
  }
  return pairs;
}

Divergence find_divergence(const AttemptTrace& attempt, const AttemptTrace& reference,
                           StateComparer& comparer, const MetricRules& rules) {
  Divergence found;
  const bool has_metrics = compare_metrics(found, attempt, reference, rules);
  bool whole_state_seen = false;
  for (const auto& [ours, theirs] : common_saves(attempt, reference)) {
    auto result = comparer.compare(*ours, *theirs);
    found.unread.insert(result.unread.begin(), result.unread.end());
    found.ignored.insert(result.difference.ignored.begin(), result.difference.ignored.end());
    found.largest_error = std::max(found.largest_error, result.difference.largest_error);
    if (result.method == Method::unreadable ||
        (!result.unread.empty() && !has_metrics && result.difference.leaves.empty())) {
      result.method = Method::unreadable;
      // With metrics to go by, unequal bytes are left out. Without, they cannot be taken for equal.
      if (has_metrics) continue;
      result.difference.leaves = result.unread.empty() ? Strings{"leaves"} : result.unread;
    }
    found.compared.insert(to_string(result.method));
    whole_state_seen = result.method == Method::leaves || result.method == Method::inline_state;
    if (result.difference.leaves.empty() || found.state) continue;
    found.checkpoint_step = ours->record.step;
    found.state = std::move(result);
  }
  // A job that reports its state decides by that; its metrics then only tell when the two parted.
  const bool reports_state =
      whole_state_seen ||
      (found.compared.empty() && rules.tolerance.exact() && !reference.saves.empty() &&
       (reference.saves.begin()->second.record.is_inline() ||
        !reference.saves.begin()->second.record.leaves.empty()) &&
       attempt.run.status != Status::completed);
  if (has_metrics && !reports_state) found.compared.insert("metrics");
  found.first_step = found.checkpoint_step;
  const bool metrics_decide =
      !reports_state || found.state || contains(found.metrics, "state_hash");
  if (found.metrics_step && metrics_decide)
    found.first_step =
        std::min(*found.metrics_step, found.checkpoint_step.value_or(*found.metrics_step));
  return found;
}

}  // namespace tpu_run
