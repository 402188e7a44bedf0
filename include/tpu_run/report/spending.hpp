#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "tpu_run/report/story.hpp"

namespace tpu_run::report {

/// docs/report.md says how each is measured.
enum class Phase : std::uint8_t {
  waiting,
  setup,
  compile,
  training,
  redone,
  saving,
  unreported,
  idle
};
constexpr std::array kPhaseNames{"waiting", "set-up", "compile",           "training",
                                 "redone",  "saving", "no steps reported", "idle"};

/// Seconds or dollars, for each phase.
struct ByPhase {
  std::array<double, kPhaseNames.size()> amounts{};

  double& operator[](Phase phase) { return amounts.at(static_cast<std::size_t>(phase)); }
  double operator[](Phase phase) const { return amounts.at(static_cast<std::size_t>(phase)); }
  [[nodiscard]] double total() const;
  void add(const ByPhase& other, double factor = 1);
};

/// They add up to the attempt's wall time.
ByPhase seconds_of(const Attempt& attempt);

struct Spending {
  ByPhase seconds;
  /// Nothing if nothing was rented, or at an unknown price. They add up to the ledger's cost.
  std::optional<ByPhase> dollars;
  /// The part of `seconds` that was spent on rented machines while no attempt was open.
  ByPhase outside_attempts;
  /// The rented machines on which an attempt ran.
  int machines_used = 0;
};

/// `now` ends a rental that is still open.
Spending spending_of(const Story& story, double now);

}  // namespace tpu_run::report
