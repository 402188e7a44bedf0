#pragma once

#include <optional>
#include <vector>

#include "tpu_run/cloud/depot.hpp"
#include "tpu_run/cloud/interrupts.hpp"
#include "tpu_run/cloud/rental.hpp"
#include "tpu_run/remote/remote.hpp"

namespace tpu_run::cloud {

/// Rented hosts do not last, and cloud/ is ours. `address` is the run's, if it has a bucket.
Placement placement_on(std::vector<Host> hosts, const std::string& address);

/// As many hosts as the order will have, for a plan.
std::vector<Host> stand_ins(const Order& order);

/// How long before the lifetime ends the job is told to stop, so that it can save and come home.
double closing_time_s(double lifetime_s, double grace_s);

/// The plan as a request that no later edit changes: its config, and a copy of its source in
/// `folder`.
LaunchRequest fix_request(const Plan& plan, const LaunchRequest& request, const fs::path& folder);

/// One job on the rental's last lease.
struct Stint {
  /// Nothing to take up a job that is running there.
  std::optional<LaunchRequest> request;
  /// The run's, which is the rental's unless it is a guest.
  const Ledger& ledger;
  /// Null without a bucket.
  Depot* depot = nullptr;
  double grace_s = 0;
  /// Whether the rental stays until `cloud down`, once the job has ended.
  bool is_open_ended = false;
  /// Whether a job that does not complete may owe that to a preemption.
  bool is_spot = false;
  /// Called once the job is running.
  std::function<void()> started;
};

struct StintEnd {
  /// If the job came home.
  std::optional<Outcome> outcome;
  /// What became of the machines; empty unless they are lost.
  std::string loss;
};
/// Sees the job through, until it is home or its machines are lost. Throws Error.
StintEnd run_job(Rental& rental, const Stint& stint, Interrupts& interrupts, Logins logins = {});

/// For a rental with --keep whose job has ended: starts the time for which it stays.
void start_countdown(Rental& rental);

/// Stops a job that is still away, and brings it home. It gives up when the machine is gone, on a
/// Ctrl-C, and on hosts that are out of reach for as long as the ledger's patience.
void rescue_job(Rental& rental, Interrupts& interrupts);

}  // namespace tpu_run::cloud
