#pragma once

#include <string>
#include <vector>

namespace tpu_run {

/// Different TCP ports on which nothing listens at this moment.
std::vector<int> free_ports(std::size_t count);
/// The interface by which this machine reaches a numeric address; empty if unknown. Sends nothing.
std::string interface_towards(const std::string& address);
/// The same for all processes that share a kernel and a network, until the next boot.
std::string machine_identity();
/// As `uname -sm` prints it.
std::string system_and_processor();
std::string machine_name();

}  // namespace tpu_run
