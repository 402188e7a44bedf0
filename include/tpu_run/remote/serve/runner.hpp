#pragma once

#include <functional>

#include "tpu_run/remote/serve/ticket.hpp"
#include "tpu_run/remote/serve/workspace.hpp"

namespace tpu_run {

/// The body of the process that outlives the connection: setup, the plan, a slice's wait for its
/// other hosts, then an ordinary launch. All that it has to say goes into the ticket.
/// `workspace` is null on the sender's own machine. `detached` is called once it can be stopped.
void run_ticket(const Ticket& ticket, const Job& job, const Manifest& source,
                const Workspace* workspace, const std::function<void()>& detached);

}  // namespace tpu_run
