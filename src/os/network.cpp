#include "tpu_run/os/network.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/utsname.h>

#include <array>
#include <memory>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/file.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run {
namespace {

/// The bytes of an address, without its port.
std::string_view host_part(const sockaddr* address) {
  if (address == nullptr) return {};
  const auto bytes = [](const auto& part) {
    return std::string_view(reinterpret_cast<const char*>(&part), sizeof part);
  };
  if (address->sa_family == AF_INET)
    return bytes(reinterpret_cast<const sockaddr_in*>(address)->sin_addr);
  if (address->sa_family == AF_INET6)
    return bytes(reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr);
  return {};
}

/// Of no family, if the address is not a numeric one.
struct Endpoint {
  explicit Endpoint(const std::string& address, int port = 0) {
    auto& v4 = reinterpret_cast<sockaddr_in&>(storage);
    if (::inet_pton(AF_INET, address.c_str(), &v4.sin_addr) == 1) storage.sin6_family = AF_INET;
    if (::inet_pton(AF_INET6, address.c_str(), &storage.sin6_addr) == 1)
      storage.sin6_family = AF_INET6;
    storage.sin6_port = htons(port);
  }
  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }

  // Both families keep the port in the same place.
  sockaddr_in6 storage{};
  socklen_t size = sizeof storage;
};

/// Accepted connections inherit these options.
Fd new_socket(Endpoint end) {
  Fd socket(::socket(end.get()->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const auto set = [&](int level, int option, int value) {
    ::setsockopt(socket.get(), level, option, &value, sizeof value);
  };
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 5);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_USER_TIMEOUT, 30'000);
  return socket;
}

using Interfaces = std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)>;

Interfaces list_interfaces() {
  ifaddrs* first = nullptr;
  ::getifaddrs(&first);
  return {first, ::freeifaddrs};
}

utsname own_names() {
  utsname names{};
  ::uname(&names);
  return names;
}

}  // namespace

Fd listen_on_free_port(const std::string& address, ListenOn which) {
  Endpoint end(address);
  auto socket = new_socket(end);
  if ((which == ListenOn::that_address && ::bind(socket.get(), end.get(), end.size) != 0) ||
      ::listen(socket.get(), SOMAXCONN) != 0)
    throw os_error("find", "a free port");
  return socket;
}

int port_of(const Fd& listener) {
  Endpoint end("");
  ::getsockname(listener.get(), end.get(), &end.size);
  return ntohs(end.storage.sin6_port);
}

Fd accept_from(const Fd& listener) {
  return Fd(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

Fd connect_to(const std::string& address, int port, int leave_fd) {
  Endpoint end(address, port);
  auto socket = new_socket(end);
  if (::connect(socket.get(), end.get(), end.size) != 0 && errno != EINPROGRESS) return Fd();
  std::array<pollfd, 2> watched{{{socket.get(), POLLOUT, 0}, {leave_fd, POLLIN, 0}}};
  ::poll(watched.data(), watched.size(), -1);
  return watched[0].revents == POLLOUT ? std::move(socket) : Fd();
}

std::vector<int> free_ports(std::size_t count) {
  std::vector<Fd> held;
  std::vector<int> ports;
  while (ports.size() < count)
    ports.push_back(
        port_of(held.emplace_back(listen_on_free_port("0.0.0.0", ListenOn::that_address))));
  return ports;
}

std::string interface_towards(const std::string& address) {
  // Connecting a datagram socket only looks up the route, for which any port will do.
  Endpoint end(address, 1);
  const Fd socket(::socket(end.get()->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (::connect(socket.get(), end.get(), end.size) != 0 ||
      ::getsockname(socket.get(), end.get(), &end.size) != 0)
    return "";
  const auto interfaces = list_interfaces();
  for (const auto* entry = interfaces.get(); entry != nullptr; entry = entry->ifa_next) {
    if (host_part(entry->ifa_addr) == host_part(end.get())) return entry->ifa_name;
  }
  return "";
}

bool is_loopback(const std::string& address) {
  return address.starts_with("127.") || address == "::1";
}

std::string first_outward_address() {
  const auto interfaces = list_interfaces();
  for (const auto* entry = interfaces.get(); entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    std::array<char, INET_ADDRSTRLEN> text{};
    ::inet_ntop(AF_INET, host_part(entry->ifa_addr).data(), text.data(), text.size());
    if (!is_loopback(text.data())) return text.data();
  }
  return "127.0.0.1";
}

std::string machine_identity() {
  std::error_code unknown;
  return sha256(read_file_if_readable("/proc/sys/kernel/random/boot_id") +
                fs::read_symlink("/proc/self/ns/net", unknown).string())
      .substr(0, 16);
}

std::string system_and_processor() {
  const auto names = own_names();
  return std::string(names.sysname) + ' ' + names.machine;
}

std::string machine_name() { return own_names().nodename; }

}  // namespace tpu_run
