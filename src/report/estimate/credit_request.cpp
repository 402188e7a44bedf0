#include "tpu_run/report/estimate/credit_request.hpp"

#include <algorithm>
#include <cmath>

#include "tpu_run/cloud/order.hpp"
#include "tpu_run/report/wording.hpp"

namespace tpu_run::report {
namespace {

std::string plain(std::string_view text) {
  std::string escaped;
  for (const char c : one_line(valid_utf8(trim(text)))) {
    if (std::string_view("\\`*_[]<>|&#~$!").find(c) != std::string_view::npos) escaped += '\\';
    escaped += c;
  }
  return escaped;
}

std::string or_to_do(std::string_view text, std::string_view wanted) {
  return trim(text).empty() ? fmt::format("**TO DO: {}**", wanted) : plain(text);
}

std::string table(const std::vector<Strings>& rows) {
  std::string text;
  for (const auto& row : rows) {
    for (const auto& cell : row) text += fmt::format("| {} ", plain(cell));
    text += "|\n";
    if (&row == rows.data()) text += "|" + join(Strings(row.size(), " --- |"), "") + '\n';
  }
  return text;
}

std::string goal(const Estimate& estimate, const Applicant& applicant) {
  return fmt::format("## Goal\n\n- Goal: {}\n- Source: {}\n",
                     or_to_do(applicant.goal, "the one question that learners will answer"),
                     plain(estimate.pilot.revision));
}

/// A region is as good as a zone for finding a price.
std::string region_in(const std::string& place) {
  return std::ranges::count(place, '-') > 1 ? cloud::region_of(place) : place;
}

std::string hardware(const Estimate& estimate) {
  const auto& accelerator = estimate.accelerator;
  const auto most = estimate.most_cost();
  return "## Request\n\n" +
         table(
             {{"item", "requested"},
              {"Hardware",
               fmt::format("{}, {}", accelerator.name, counted(accelerator.chips, "chip"))},
              {"Hosts", whole(accelerator.hosts)},
              {"Longest rental",
               duration(estimate.lifetime_s()) + ", a quarter more than expected"},
              {"Attempts",
               fmt::format("{}: {} with {} each, of {}", whole(estimate.all_attempts()),
                           counted(estimate.learners, "learner"),
                           counted(estimate.attempts, "attempt"), counted(estimate.steps, "step"))},
              {"Chip-hours, at most",
               rounded(estimate.lifetime_s() / 3600 * estimate.all_attempts() *
                       static_cast<double>(accelerator.chips))}}) +
         fmt::format("| Region | {} |\n| Credit, at on-demand prices | {} |\n",
                     or_to_do(region_in(estimate.zone), "a region"),
                     or_to_do(most ? money(std::ceil(*most)) : "", "no price is known for it"));
}

std::string pilot(const Estimate& estimate) {
  std::vector<Strings> parts{{"one attempt", "time"}};
  for (const auto& [name, seconds] : estimate.parts) parts.push_back({name, duration(seconds)});
  std::string assumptions;
  for (const auto& assumption : estimate.assumptions)
    assumptions += "- " + plain(assumption) + '\n';
  const auto& pilot = estimate.pilot;
  return fmt::format(
      "## Pilot and estimate\n\nThe pilot, {}, ran on {} at {} a step. Its dossier's id is "
      "`{}`.\n\n{}\n{}\nAssumptions:\n\n{}",
      plain(pilot.label), plain(pilot.where), duration(pilot.step_s), pilot.id, table(parts),
      table(offer_table(estimate)), assumptions);
}

std::string duties(const Estimate& estimate, const Applicant& applicant) {
  return fmt::format(
      "## What will be published\n\n"
      "- Each run's logs, metrics and timings, as a dossier that `tpu-run verify` checks, and a "
      "report of it.\n"
      "- Checkpoints: {}\n- Licences: {}\n\n"
      "## Monitoring and cleanup\n\n"
      "- Monitors usage and cleans up: {}\n- The experiment ends: {}\n"
      "- Each rental is limited by `cloud.lifetime={:.0f}m`, and `tpu-run cloud audit` lists what "
      "is left.\n\n"
      "Before relying on a grant, confirm its amount, expiry, project and eligible services.\n",
      or_to_do("", "which will be published, if any"),
      or_to_do("", "those of the data and the model, and who reviewed them"),
      or_to_do(applicant.owner, "a name"), or_to_do(applicant.ends, "a date"),
      estimate.lifetime_s() / 60);
}

}  // namespace

std::string credit_request(const Estimate& estimate, const Applicant& applicant) {
  return join(
      {"# Request for Cloud TPU credits\n", fmt::format("> **{}**\n", plain(estimate.basis)),
       goal(estimate, applicant), hardware(estimate), pilot(estimate), duties(estimate, applicant)},
      "\n");
}

}  // namespace tpu_run::report
