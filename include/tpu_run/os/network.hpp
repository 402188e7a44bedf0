#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tpu_run/os/file.hpp"

namespace tpu_run {

// TCP with numeric addresses. No socket blocks, and a peer that vanishes is noticed within a
// minute.

enum class ListenOn : std::uint8_t { that_address, all_of_its_family };
Fd listen_on_free_port(const std::string& address, ListenOn which);
int port_of(const Fd& listener);
/// Closed if nobody is waiting.
Fd accept_from(const Fd& listener);
/// To a numeric address. Closed if that fails, or once `leave_fd` is readable.
Fd connect_to(const std::string& address, int port, int leave_fd);

/// Different TCP ports on which nothing listens at this moment.
std::vector<int> free_ports(std::size_t count);
/// The interface by which this machine reaches a numeric address; empty if unknown. Sends nothing.
std::string interface_towards(const std::string& address);
bool is_loopback(const std::string& address);
/// This machine's first IPv4 address that is not a loopback one; failing that, 127.0.0.1.
std::string first_outward_address();

/// The same for all processes that share a kernel and a network, until the next boot.
std::string machine_identity();
/// As `uname -sm` prints it.
std::string system_and_processor();
std::string machine_name();

}  // namespace tpu_run
