#include "tpu_run/cli/cloud_output.hpp"

#include "tpu_run/cli/command.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/cloud/acquire.hpp"
#include "tpu_run/cloud/kinds.hpp"
#include "tpu_run/cloud/meter.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run::cli {
namespace {

/// For each zone: the creates, then the deletes.
std::vector<Strings> commands_of(const cloud::Proposal& proposal) {
  const cloud::Gcloud gcloud(proposal.order.project);
  auto ledger = cloud::new_ledger(proposal.order, proposal.plan.root);
  std::vector<Strings> commands;
  for (const auto& query : cloud::preflight_queries(proposal.order))
    commands.push_back(gcloud.command_line(query));
  const cloud::Preflight assumed{.os_login = proposal.order.os_login.value_or(false)};
  for (const auto& zone : proposal.order.zones) {
    const auto [lease, requests] = cloud::plan_lease(proposal.order, ledger, assumed, zone);
    Strings requested;
    Strings made;
    for (const auto& request : requests) {
      commands.push_back(gcloud.command_line(request.words));
      requested.push_back(request.kinds.front());
      made.insert(made.end(), request.kinds.begin(), request.kinds.end());
    }
    for (const auto& kind : cloud::all_kinds()) {
      if (contains(requested, kind.name))
        commands.push_back(gcloud.command_line(kind.delete_command({lease.name}, zone)));
      if (!contains(made, kind.name)) continue;
      if (kind.api == cloud::Kind::Api::tpu)
        commands.push_back(gcloud.command_line(kind.command("describe", {lease.name}, zone)));
      commands.push_back(gcloud.command_line(kind.list_command(lease.name, zone)));
    }
    ledger.leases.push_back(lease);
  }
  return commands;
}

Json settlement_json(const cloud::Settlement& settlement, const std::string& folder) {
  const auto& [ledger, is_held, outcome, failure, signal] = settlement;
  auto document = outcome ? outcome->summary : Json::object();
  auto rental = describe_cleanup(ledger, unix_time_s());
  rental["cleanup"] = rental["status"];
  for (const auto* key : {"schema_version", "status", "resources"}) rental.erase(key);
  if (is_held) rental["ends_at"] = ledger.leases.back().ends_at;
  document.update({{"run_dir", folder}, {"cloud", rental}});
  if (outcome) document["reason"] = outcome->run.reason;
  if (failure) document.update({{"error", failure->what()}, {"hint", failure->hint()}});
  return document;
}

void print_settlement(const cloud::Settlement& settlement, const std::string& folder) {
  std::vector<Strings> rows;
  if (const auto& outcome = settlement.outcome) {
    rows = {{"status", to_string(outcome->run.status)},
            {"step", cell(member(outcome->summary, "last_step"))},
            {"saved at", cell(member(outcome->summary, "checkpoint_step"))}};
  }
  rows.push_back({"folder", folder.empty() ? "gone" : folder});
  rows.push_back({"cost", cloud::describe_spending(settlement.ledger)});
  rows.push_back({"cleanup", settlement.is_held            ? "not yet: it is billing"
                             : settlement.is_unconfirmed() ? "NOT CONFIRMED"
                                                           : "nothing is left"});
  print_table(rows);
}

void report_unconfirmed(const Ledger& ledger) {
  auto [resources, left, unconfirmed] = judge_cleanup(ledger);
  left.insert(left.end(), unconfirmed.begin(), unconfirmed.end());
  log_error({"the cleanup is not confirmed, so this may still be billing: " + list_briefly(left, 2),
             fmt::format("mend that cause, and run `{}`", cloud::down_command(ledger))});
}

}  // namespace

std::vector<Strings> describe_order(const cloud::Order& order) {
  const auto& what = order.accelerator;
  const auto price = order.highest_price();
  return {{"rent", fmt::format("{}: {} chip(s) as {}, on {} host(s), by {}", what.name, what.chips,
                               what.topology, what.hosts, order.route)},
          {"in", fmt::format("{}: {}", order.project, join(order.zones, ", then "))},
          {"wait", fmt::format("up to {} in each zone", human_duration(order.wait_s))},
          {"lifetime", human_duration(order.lifetime_s) +
                           (order.lifetime_was_shortened ? ", shortened by max_cost" : "")},
          {"price", price ? fmt::format("{} an hour, {}", cloud::dollars(price),
                                        order.own_price ? "as you set it"
                                                        : "an estimate from " + what.prices_dated)
                          : "unknown; set cloud.price_per_hour"},
          {"at most", cloud::dollars(order.worst_cost())}};
}

void print_proposal(const cloud::Proposal& proposal, bool as_json) {
  const auto& order = proposal.order;
  const auto commands = commands_of(proposal);
  if (as_json) {
    return print_json({{"dry_run", true},
                       {"run_dir", proposal.plan.root.string()},
                       {"config", proposal.plan.secrets.mask_config(proposal.plan.config)},
                       {"route", order.route},
                       {"accelerator", order.accelerator.name},
                       {"chips", order.accelerator.chips},
                       {"hosts", order.accelerator.hosts},
                       {"lifetime_s", order.lifetime_s},
                       {"price_per_hour", order.highest_price()},
                       {"worst_cost", order.worst_cost()},
                       {"commands", commands}});
  }
  print_table(describe_order(order));
  print_line("");
  for (const auto& command : commands) print_line(shell_join(command));
  log_info("this was a dry run: gcloud was not run, and the reads that repeat are not shown");
}

int report_settlement(const cloud::Settlement& settlement, bool as_json) {
  const auto& [ledger, is_held, outcome, failure, signal] = settlement;
  const auto folder = cloud::nearby_run_dir(ledger);
  try {
    as_json ? print_json(settlement_json(settlement, folder))
            : print_settlement(settlement, folder);
  } catch (const Error& error) {
    // The exit code is still owed.
    log_warning(error.what());
  }
  const bool job_failed = outcome && outcome->run.status != Status::completed;
  if (job_failed) {
    const auto& run = outcome->run;
    log_error({fmt::format("{}: {}", to_string(run.status), run.reason),
               run.hint.empty()
                   ? fmt::format("`tpu-run logs {}` shows the job's output", shell_quote(folder))
                   : run.hint});
  }
  if (failure) log_error(*failure);
  if (settlement.is_unconfirmed()) {
    report_unconfirmed(ledger);
    return kExitUnconfirmed;
  }
  if (is_held) {
    log_info(fmt::format("next: tpu-run cloud ssh {}, and {}", shell_quote(folder),
                         cloud::down_command(ledger)));
    return kExitYes;
  }
  log_info(fmt::format("nothing is left in the cloud; {}{}", cloud::describe_spending(ledger),
                       folder.empty() ? "" : "; next: tpu-run verify " + shell_quote(folder)));
  if (!job_failed && !failure) return kExitYes;
  return signal ? kExitSignalBase + *signal : kExitNo;
}

}  // namespace tpu_run::cli
