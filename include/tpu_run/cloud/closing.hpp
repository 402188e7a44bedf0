#pragma once

#include <optional>

#include "tpu_run/cloud/depot.hpp"
#include "tpu_run/cloud/interrupts.hpp"
#include "tpu_run/cloud/rental.hpp"
#include "tpu_run/launch/attempt.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run::cloud {

/// How a command that changed the cloud has ended.
struct Settlement {
  /// The rental's.
  Ledger ledger;
  /// That of a job that ran on it with --on.
  std::optional<Ledger> guest;
  /// It was meant to stay, and has.
  bool is_held = false;
  std::optional<Outcome> outcome;
  std::optional<Error> failure;
  std::optional<int> signal;

  /// Something may be billing that should not be.
  [[nodiscard]] bool is_unconfirmed() const;

  /// Runs a part of the rental whose failure must not keep the later parts from running.
  void attempt(const std::function<void()>& part);
};

/// Publishes a ledger with the calls that its dossier has, and seals them in if that is sealed.
void seal_ledger(const Ledger& ledger);
/// For a rental that is to stay.
void hold(Rental& rental, Depot* depot, Settlement& settlement);
/// Deletes and proves. Then it brings what the bucket has of a run that never came home, and seals
/// the rental's evidence into its dossier. Where no job ran, the dossier says so, so that `verify`
/// can still show the cleanup. `depot` is null without a bucket.
void settle(Rental& rental, Depot* depot, Settlement& settlement, Interrupts& interrupts);

}  // namespace tpu_run::cloud
