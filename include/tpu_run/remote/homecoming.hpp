#pragma once

#include <optional>

#include "tpu_run/launch/attempt.hpp"
#include "tpu_run/remote/coordinator.hpp"

namespace tpu_run {

/// Makes a folder a dossier before any host has heard of its run, so that `status` and `stop` work.
void write_placeholder(const Plan& plan);
/// Whether no job ever ran for this folder, so that a launch may begin it again.
bool never_started(const fs::path& root);

/// Seals whatever is still open once no host runs any more, and ends the run's being away.
/// Needs the lock.
void bring_home(const fs::path& root, const std::optional<Whereabouts>& whereabouts,
                const Coordinator::Result& result);

Outcome outcome_in(const fs::path& root);

}  // namespace tpu_run
