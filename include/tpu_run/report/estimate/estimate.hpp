#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tpu_run/cloud/catalogue.hpp"
#include "tpu_run/report/estimate/pilot.hpp"

namespace tpu_run::report {

/// What the user asks about. What is not given is taken from the pilot, its config or a default.
struct Question {
  std::optional<double> steps;
  double learners = 1;
  double attempts = 1;
  std::optional<std::string> accelerator;
  std::optional<std::string> zone;
  std::optional<fs::path> catalogue;
  std::optional<double> speedup;
  std::optional<double> setup_s;
  std::optional<double> idle_s;
  std::optional<double> preempt_every_s;
};

/// One way to rent. Times are paid times of one attempt.
struct Offer {
  std::string name;
  std::optional<double> price_per_hour;
  /// Nothing if it could hardly finish.
  std::optional<double> seconds;
  double restarts = 0;

  [[nodiscard]] std::optional<double> cost() const;
};

struct Estimate {
  Pilot pilot;
  cloud::Accelerator accelerator;
  std::string zone;
  double steps = 0;
  double learners = 1;
  double attempts = 1;
  /// The step time was measured on this very accelerator, and not scaled.
  bool is_measured = false;
  /// One sentence on that, which goes wherever the figures go.
  std::string basis;
  /// The seconds of one uninterrupted attempt, in the order of their use.
  std::vector<std::pair<std::string, double>> parts;
  /// On-demand comes first.
  std::vector<Offer> offers;
  Strings assumptions;

  [[nodiscard]] double all_attempts() const { return learners * attempts; }
  /// An on-demand attempt with a margin, in whole minutes: a value for cloud.lifetime.
  [[nodiscard]] double lifetime_s() const;
  /// If every attempt uses all its lifetime, on demand.
  [[nodiscard]] std::optional<double> most_cost() const;
};

/// Throws Error.
Estimate estimate(const Story& story, const Question& question);
void to_json(Json& json, const Estimate& estimate);
/// A heading, then a row for each offer.
std::vector<Strings> offer_table(const Estimate& estimate);

}  // namespace tpu_run::report
