#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tpu_run/os/json.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

struct Scenario {
  enum class Outcome : std::uint8_t { passed, failed, not_run };

  std::string name;
  Outcome outcome = Outcome::not_run;
  /// What happened, in a line.
  std::string message;

  // For one that failed.
  std::string reason;
  std::string advice;
  std::optional<std::int64_t> first_step;
  Strings differing;
  Strings not_restored;
  Strings consequences;
  /// The same, by group.
  std::string consequences_text;
};

struct CheckResult {
  std::vector<Scenario> scenarios;
  std::set<std::string> compared;
  /// What a reader should know even of a pass.
  std::set<std::string> notes;

  /// The failure that explains most; null for a pass.
  [[nodiscard]] const Scenario* failure() const;
};

std::string to_string(Scenario::Outcome outcome);
Json to_json(const CheckResult& result);
/// One test case for each scenario.
std::string to_junit(const CheckResult& result, const std::string& name, double seconds);

}  // namespace tpu_run
