#pragma once

#include "tpu_run/os/signals.hpp"
#include "tpu_run/remote/serve/ticket.hpp"
#include "tpu_run/remote/serve/workspace.hpp"

namespace tpu_run {

/// Runs the job's setup in the working folder, unless that has seen this content. Returns the log,
/// of this time or of that. Nothing that it starts outlives it.
std::string set_up_once(const Job& job, const Workspace& workspace, const Ticket& ticket,
                        const Secrets& secrets, SignalInbox& signals);

}  // namespace tpu_run
