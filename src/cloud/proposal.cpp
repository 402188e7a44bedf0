#include "tpu_run/cloud/job.hpp"
#include "tpu_run/cloud/meter.hpp"
#include "tpu_run/cloud/rent.hpp"

namespace tpu_run::cloud {
namespace {

Plan plan_for(LaunchRequest request, const Order& order, bool is_running) {
  const auto placement = placement_on(stand_ins(order), order.bucket);
  if (!is_running) return plan_remote(request, placement);
  if (!request.sources.flags.empty() || request.sources.file ||
      !request.sources.assignments.empty() || !request.allow_change.empty())
    throw Error("its job is still running, so its settings cannot change",
                "give --resume alone to look after it, or stop it first with `tpu-run stop`");
  auto plan =
      plan_remote({.sources = {.flags = config_of(request).values, .flags_are_complete = true},
                   .frozen = request.frozen},
                  placement);
  plan.root = request.run_dir.value();
  plan.root_is_generated = false;
  return plan;
}

}  // namespace

Proposal::Proposal(const Wish& wish, const Past& past)
    : request(with_frozen_source(wish.request)),
      order(config_of(request)),
      plan(plan_for(request, order, past.is_running)),
      ledger(past.ledger.value_or(new_ledger(plan.root))) {
  const auto folder = shell_quote(plan.root.string());
  if (!request.resume && fs::exists(plan.root / kCloudFolder))
    throw Error(
        fmt::format("{} already holds a rental", plan.root.string()),
        fmt::format("choose another --run-dir; `tpu-run cloud down {}` ends that one", folder));
  if (past.is_held && !past.is_running)
    throw Error(fmt::format("the TPU of {} is still rented", plan.root.string()),
                fmt::format("add --on {0} to go on there, or end it with `tpu-run cloud down {0}`",
                            folder));
  take_order(ledger, order);
  if (wish.purpose == Purpose::hold) return;
  require_feasible(wish, plan.config, order.bucket);
  const double left_s = order.time_left_s(ledger);
  const double closing_s = closing_time_s(left_s, plan.config.grace);
  if (closing_s < left_s || past.is_running) return;
  throw Error(
      ledger.leases.empty()
          ? fmt::format(
                "a lifetime of {} leaves the job no time: it needs {} to stop and come home",
                human_duration(order.lifetime_s), human_duration(closing_s))
          : fmt::format("too little is left of its lifetime of {}: {}",
                        human_duration(order.lifetime_s), describe_spending(ledger)),
      "raise cloud.lifetime or cloud.max_cost, which count all of a run's attempts, or lower "
      "grace");
}

std::optional<double> Proposal::worst_cost() const {
  return order.cost_of(order.time_left_s(ledger));
}

std::vector<Strings> Proposal::facts() const {
  const auto& what = order.accelerator;
  const auto price = order.highest_price();
  const auto origin = order.own_price ? "as you set it"
                      : order.spot    ? "on demand in " + what.prices_dated + "; spot costs less"
                                      : "an estimate from " + what.prices_dated;
  std::vector<Strings> facts{
      {"rent", fmt::format("{}: {} chip(s) as {}, on {} host(s), by {}{}", what.name, what.chips,
                           what.topology, what.hosts, order.route, order.spot ? ", as spot" : "")},
      {"in", fmt::format("{}: {}", order.project, join(order.zones, ", then "))},
      {"bucket", order.bucket.empty() ? "none" : order.bucket},
      {"wait", fmt::format("up to {} in each zone", human_duration(order.wait_s))},
      {"lifetime", human_duration(order.lifetime_s) +
                       (order.lifetime_was_shortened ? ", shortened by max_cost" : "") +
                       (ledger.leases.empty() ? "" : "; so far " + describe_spending(ledger))},
      {"price", price ? fmt::format("{} an hour, {}", dollars(price), origin)
                      : "unknown; set cloud.price_per_hour"},
      {"at most", dollars(worst_cost())}};
  // A resumed run's config has been on its hosts, so the user is to see what it asks for.
  if (!plan.config.secrets.empty())
    facts.insert(facts.begin() + 1, {"secrets", join(plan.config.secrets, ", ")});
  return facts;
}

}  // namespace tpu_run::cloud
