#pragma once

#include <cstdint>

#include "tpu_run/cloud/interrupts.hpp"
#include "tpu_run/cloud/kinds.hpp"
#include "tpu_run/cloud/rental.hpp"

namespace tpu_run::cloud {

/// Writes what a look, begun at `asked_at`, shows into the resource's record.
void record_look(Resource& resource, const Look& look, double asked_at);

enum class Step : std::uint8_t { done, remove, ask_again, leave };
/// What to do with a resource, after a look.
Step next_step(const Resource& resource, const Kind& kind, double now);

/// Deletes what is ours, and confirms that each is absent, until the ledger's patience ends or a
/// second Ctrl-C comes. What stays unconfirmed has its `problem` set. Returns whether all is gone.
bool clear_lease(Rental& rental, Lease& lease, Interrupts& interrupts);

}  // namespace tpu_run::cloud
