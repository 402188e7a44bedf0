#include <cmath>

#include "tpu_run/cli/command.hpp"
#include "tpu_run/cli/document.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/config/duration.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/report/estimate/credit_request.hpp"
#include "tpu_run/report/wording.hpp"

namespace tpu_run::cli {
namespace {

constexpr double kLargest = 1e12;

using Reader = std::optional<double> (*)(std::string_view);

std::optional<double> read_count(std::string_view text) {
  const auto number = parse_number(replace_all(text, "_", ""));
  return number >= 1.0 && *number == std::floor(*number) ? number : std::nullopt;
}

template <Reader kRead>
std::optional<double> above_zero(std::string_view text) {
  const auto number = kRead(text);
  return number > 1 / kLargest ? number : std::nullopt;
}

report::Question read_question(const Arguments& arguments) {
  const auto number = [&](const std::string& flag, Reader read, const char* wanted) {
    const auto text = arguments.get(flag);
    const auto value = text ? read(trim(*text)) : std::nullopt;
    if (!text || (value && *value <= kLargest)) return value;
    throw Error(fmt::format("{} cannot be \"{}\"", flag, *text), fmt::format("give {}", wanted));
  };
  const auto count = [&](const char* flag) {
    return number(flag, read_count, "a whole number from 1");
  };
  const auto* a_duration = "a duration such as 90s, 30m or 1h30m";
  return {.steps = count("--steps"),
          .learners = count("--learners").value_or(1),
          .attempts = count("--attempts").value_or(1),
          .accelerator = arguments.get("--accelerator"),
          .zone = arguments.get("--zone"),
          .catalogue = arguments.get("--catalogue"),
          .speedup = number("--speedup", above_zero<parse_number>, "a number above zero"),
          .setup_s = number("--setup", parse_duration, a_duration),
          .idle_s = number("--idle", parse_duration, a_duration),
          .preempt_every_s = number("--preempt-every", above_zero<parse_duration>, a_duration)};
}

void print_estimate(const report::Estimate& estimate) {
  Strings parts;
  for (const auto& [name, seconds] : estimate.parts)
    parts.push_back(fmt::format("{} {}", name, report::duration(seconds)));
  print_line(estimate.basis);
  print("\n");
  print_line(fmt::format("{} on a {}: {}", report::counted(estimate.steps, "step"),
                         estimate.accelerator.name, join(parts, ", ")));
  print("\n");
  print_table(offer_table(estimate));
  const auto most = estimate.most_cost();
  print(fmt::format("\nWith a quarter to spare, cloud.lifetime is {:.0f}m{}.\n\nAssumptions\n",
                    estimate.lifetime_s() / 60,
                    most ? ", and the most on demand is " + report::money(*most) : ""));
  for (const auto& assumption : estimate.assumptions) print_line("- " + assumption);
}

int run(const Arguments& arguments) {
  const auto question = read_question(arguments);
  const auto request = arguments.get("--request");
  for (const std::string flag : {"--goal", "--owner", "--ends"}) {
    if (arguments.has(flag) && !request)
      throw Error(flag + " is for a credit request", "add --request request.md");
  }
  if (request == "-" && arguments.json())
    throw Error("--json needs stdout for itself", "name a file with --request");
  const auto estimate =
      report::estimate(report::read_story(arguments.all("RUN").front()), question);
  if (request) {
    const auto given = [&](const char* flag) { return arguments.get(flag).value_or(""); };
    write_document(*request,
                   credit_request(estimate, {given("--goal"), given("--owner"), given("--ends")}));
    if (request == "-") return kExitYes;
  }
  arguments.json() ? print_json(estimate) : print_estimate(estimate);
  if (request) log_info(fmt::format("wrote {}; fill in each TO DO", *request));
  return kExitYes;
}

}  // namespace

Command estimate_command() {
  return {
      "estimate",
      "Work out the time and cost of a longer run, or of a class, from a pilot",
      {{"RUN", "FOLDER", "the pilot's dossier", false, true},
       {"--steps", "N", "the steps of one attempt; the pilot's target by default"},
       {"--learners", "N", "how many people run it"},
       {"--attempts", "N", "how often each of them does"},
       {"--accelerator", "NAME", "such as v6e-4; the pilot's by default"},
       {"--zone", "ZONE", "whose prices count; the pilot's by default"},
       {"--catalogue", "FILE", "your own prices, as for cloud.catalogue"},
       {"--speedup", "X", "your guess of how many times as fast as the pilot a step is"},
       {"--setup", "DURATION", "paid time before the job starts"},
       {"--idle", "DURATION", "paid time after it ends"},
       {"--preempt-every", "DURATION", "how long spot capacity lasts on average; 4h by default"},
       {"--request", "FILE", "also write a request for credits, in Markdown"},
       {"--goal", "TEXT", "for the request: what the learners will find out"},
       {"--owner", "TEXT", "for the request: who monitors usage and cleans up"},
       {"--ends", "TEXT", "for the request: when the experiment ends"}},
      {"tpu-run estimate runs/first --steps 100000",
       "tpu-run estimate runs/first --learners 40 --attempts 3 --request request.md"},
      run};
}

}  // namespace tpu_run::cli
