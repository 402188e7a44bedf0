#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tpu_run/cloud/order.hpp"
#include "tpu_run/dossier/ledger.hpp"
#include "tpu_run/launch/attempt.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run::cloud {

enum class Purpose : std::uint8_t { run_job, hold };

/// All that a rental needs. Making one asks nobody, and changes nothing.
struct Proposal {
  /// Throws Error.
  Proposal(LaunchRequest request, Purpose purpose);

  Purpose purpose;
  LaunchRequest request;
  Plan plan;
  Order order;
};

/// How a command that changed the cloud has ended.
struct Settlement {
  Ledger ledger;
  /// It was meant to stay, and has.
  bool is_held = false;
  std::optional<Outcome> outcome;
  std::optional<Error> failure;
  std::optional<int> signal;

  /// Something may be billing that should not be.
  [[nodiscard]] bool is_unconfirmed() const;
};

/// Preflight, `confirm`, then the whole rental. Throws Error only while nothing has been requested.
Settlement rent(Proposal proposal, const std::function<void()>& confirm);
/// Saves what can be saved, deletes and proves, from any state. Throws Error if it finds no ledger.
Settlement take_down(const std::string& dossier_or_id);

}  // namespace tpu_run::cloud
