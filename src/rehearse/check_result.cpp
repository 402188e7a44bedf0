#include "tpu_run/rehearse/check_result.hpp"

#include <algorithm>

namespace tpu_run {
namespace {

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

std::string xml(std::string_view text) {
  auto escaped = one_line(valid_utf8(text));
  for (const auto& [from, to] : {std::pair{"&", "&amp;"},
                                 {"<", "&lt;"},
                                 {">", "&gt;"},
                                 {"\"", "&quot;"},
                                 {"\uFFFE", "\uFFFD"},
                                 {"\uFFFF", "\uFFFD"}}) {
    escaped = replace_all(escaped, from, to);
  }
  return escaped;
}

}  // namespace

const Scenario* CheckResult::failure() const {
  const Scenario* best = nullptr;
  for (const auto& scenario : scenarios) {
    const bool outranks = best == nullptr || scenario.reason == "not_deterministic";
    if (scenario.outcome == Scenario::Outcome::failed && outranks) best = &scenario;
  }
  return best;
}

std::string to_string(Scenario::Outcome outcome) {
  return outcome == Scenario::Outcome::passed   ? "passed"
         : outcome == Scenario::Outcome::failed ? "failed"
                                                : "not run";
}

Json to_json(const CheckResult& result) {
  auto scenarios = Json::array();
  for (const auto& scenario : result.scenarios) {
    scenarios.push_back({{"name", scenario.name},
                         {"passed", scenario.outcome == Scenario::Outcome::passed},
                         {"outcome", to_string(scenario.outcome)},
                         {"reason", text_or_null(scenario.reason)},
                         {"message", scenario.message}});
  }
  const auto* failed = result.failure();
  const auto& failure =
      failed != nullptr
          ? *failed
          : Scenario{.message = "every interrupted run ended in the uninterrupted run's state"};
  return {{"passed", failed == nullptr},
          {"reason", text_or_null(failure.reason)},
          {"message", failure.message},
          {"hint", text_or_null(failure.advice)},
          {"first_step", failure.first_step},
          {"differing", failure.differing},
          {"not_restored", failure.not_restored},
          {"consequences", failure.consequences},
          {"compared", result.compared},
          {"notes", result.notes},
          {"scenarios", scenarios}};
}

std::string to_junit(const CheckResult& result, const std::string& name, double seconds) {
  const auto count = [&](Scenario::Outcome outcome) {
    return std::count_if(result.scenarios.begin(), result.scenarios.end(),
                         [&](const auto& scenario) { return scenario.outcome == outcome; });
  };
  auto text = fmt::format(R"(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="tpu-run check: {}" tests="{}" failures="{}" errors="0" skipped="{}" time="{:.3f}">
)",
                          xml(name), result.scenarios.size(), count(Scenario::Outcome::failed),
                          count(Scenario::Outcome::not_run), seconds);
  for (const auto& scenario : result.scenarios) {
    const auto body =
        scenario.outcome == Scenario::Outcome::failed
            ? fmt::format(R"(<failure type="{0}" message="{1}">{1}; {2}</failure>)",
                          xml(scenario.reason), xml(scenario.message), xml(scenario.advice))
        : scenario.outcome == Scenario::Outcome::not_run
            ? fmt::format(R"(<skipped message="{}"/>)", xml(scenario.message))
            : "";
    text += fmt::format("    <testcase classname=\"{}\" name=\"{}\">{}</testcase>\n", xml(name),
                        xml(scenario.name), body);
  }
  return text + "  </testsuite>\n</testsuites>\n";
}

}  // namespace tpu_run
