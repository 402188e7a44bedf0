#pragma once

#include <string>
#include <vector>

#include "tpu_run/cloud/interrupts.hpp"
#include "tpu_run/cloud/preflight.hpp"
#include "tpu_run/cloud/rental.hpp"
#include "tpu_run/cloud/route.hpp"
#include "tpu_run/remote/connection.hpp"

namespace tpu_run::cloud {

/// In the private folder: the value of the VM's `ssh-keys` metadata.
constexpr const char* kSshKeysFile = "ssh-keys";

/// Makes the rental's own key, unless it has one, and under OS Login, registers it for the rental's
/// time. Returns the name to log in with. Throws Error.
std::string make_login(Rental& rental, const Order& order, const Preflight& project,
                       Interrupts& interrupts);

/// Reaches every machine of the last lease, with its host key verified, checks its guard, and sets
/// the lease's end by that. The job can go over the same logins. None if the machines are lost
/// meanwhile. Throws Error.
Logins reach(Rental& rental, const Order& order, const Preflight& project, const std::string& user,
             Observation ready, Interrupts& interrupts);

/// The hosts that reach() found, for a later command. Throws Error if there are none.
std::vector<Host> hosts_of(const Ledger& ledger);

}  // namespace tpu_run::cloud
