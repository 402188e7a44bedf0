#pragma once

#include "tpu_run/cloud/rent.hpp"

namespace tpu_run::cli {

/// What would be rented, for how long, and the most that it can cost.
std::vector<Strings> describe_order(const cloud::Order& order);
/// The plan and each gcloud command, without running any.
void print_proposal(const cloud::Proposal& proposal, bool as_json);
/// Prints how a rental stands, and returns the exit code.
int report_settlement(const cloud::Settlement& settlement, bool as_json);

}  // namespace tpu_run::cli
