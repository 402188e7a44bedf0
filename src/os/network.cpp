#include "tpu_run/os/network.hpp"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <netinet/in.h>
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

Fd new_socket() { return Fd(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)); }

utsname own_names() {
  utsname names{};
  ::uname(&names);
  return names;
}

}  // namespace

Fd listen_on_free_port() {
  auto socket = new_socket();
  if (::listen(socket.get(), SOMAXCONN) != 0) throw os_error("find", "a free port");
  return socket;
}

int port_of(const Fd& listener) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  ::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin_port);
}

Fd accept_from(const Fd& listener) {
  return Fd(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
}

Fd connect_to(const std::string& address, int port, int leave_fd) {
  sockaddr_in end{.sin_family = AF_INET, .sin_port = htons(port)};
  auto socket = new_socket();
  if (::inet_pton(AF_INET, address.c_str(), &end.sin_addr) != 1 ||
      (::connect(socket.get(), reinterpret_cast<sockaddr*>(&end), sizeof end) != 0 &&
       errno != EINPROGRESS))
    return Fd();
  std::array<pollfd, 2> watched{{{socket.get(), POLLOUT, 0}, {leave_fd, POLLIN, 0}}};
  ::poll(watched.data(), watched.size(), -1);
  return watched[0].revents == POLLOUT ? std::move(socket) : Fd();
}

std::vector<int> free_ports(std::size_t count) {
  std::vector<Fd> held;
  std::vector<int> ports;
  while (ports.size() < count) ports.push_back(port_of(held.emplace_back(listen_on_free_port())));
  return ports;
}

std::string interface_towards(const std::string& address) {
  // Connecting a datagram socket only looks up the route, for which any port will do.
  sockaddr_in v4{.sin_family = AF_INET, .sin_port = 1};
  sockaddr_in6 v6{.sin6_family = AF_INET6, .sin6_port = 1};
  const bool is_v4 = ::inet_pton(AF_INET, address.c_str(), &v4.sin_addr) == 1;
  if (!is_v4 && ::inet_pton(AF_INET6, address.c_str(), &v6.sin6_addr) != 1) return "";
  auto* end = is_v4 ? reinterpret_cast<sockaddr*>(&v4) : reinterpret_cast<sockaddr*>(&v6);
  socklen_t size = is_v4 ? sizeof v4 : sizeof v6;
  const Fd socket(::socket(end->sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifaddrs* first = nullptr;
  if (::connect(socket.get(), end, size) != 0 || ::getsockname(socket.get(), end, &size) != 0 ||
      ::getifaddrs(&first) != 0)
    return "";
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> owner(first, ::freeifaddrs);
  for (const auto* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (host_part(entry->ifa_addr) == host_part(end)) return entry->ifa_name;
  }
  return "";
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
