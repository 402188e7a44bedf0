#include "tpu_run/remote/serve/peers.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/limits.hpp"
#include "tpu_run/os/network.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {
namespace {

// Each side's first line is the password: the first host's only once it has heard it.
constexpr std::string_view kStop = "stop";
constexpr std::string_view kGoodbye = "goodbye";
constexpr std::string_view kOffer = "offer";      // HOST STEP
constexpr std::string_view kSettled = "settled";  // COMMON DECIDED
constexpr std::size_t kLongestLine = 100;
constexpr std::size_t kMostConnections = 2 * kMaxHosts;
constexpr double kGoodbyePatienceS = 1;

/// So few lines can go unanswered that the socket always has room.
void say(const Fd& socket, std::string_view words) {
  const auto line = fmt::format("{}\n", words);
  ::send(socket.get(), line.data(), line.size(), MSG_NOSIGNAL);
}

/// Nothing once the connection has ended.
std::optional<std::string> receive(const Fd& socket) {
  std::array<char, 4096> buffer{};
  const auto count = ::recv(socket.get(), buffer.data(), buffer.size(), 0);
  if (count > 0) return std::string(buffer.data(), count);
  return count < 0 && errno == EAGAIN ? std::optional(std::string()) : std::nullopt;
}

}  // namespace

Peers::Peers(Place place, const Job& job, SavePact& pact,
             std::function<void(bool failed)> on_trouble)
    : place_(std::move(place)),
      password_(job.password),
      pact_(pact),
      tally_(job.host_count, job.slice_step),
      on_trouble_(std::move(on_trouble)),
      thread_([this] { work(); }) {}

Peers::~Peers() {
  leave_.writer.close();
  thread_.join();
  tell_news();
  if (good_order_) say_goodbye();
}

void Peers::ask_to_stop() {
  stopping_ = true;
  wake_.writer.close();
}

void Peers::say_goodbye() {
  std::erase_if(peers_, [&](const Peer& peer) { return !may_tell(peer); });
  for (const auto& peer : peers_) {
    say(peer.socket, kGoodbye);
    ::shutdown(peer.socket.get(), SHUT_WR);
  }
  // Closing on unread lines resets a connection, and a lost goodbye would not be sent again.
  const double deadline = monotonic_s() + kGoodbyePatienceS;
  for (const auto& peer : peers_) {
    while (monotonic_s() < deadline && receive(peer.socket))
      wait_readable({peer.socket.get()}, deadline - monotonic_s());
  }
}

void Peers::tell_news() {
  for (const auto step : pact_.take_offers()) {
    if (is_first()) {
      tally_.add(0, step);
    } else if (!peers_.empty()) {
      say(peers_.front().socket, fmt::format("{} {} {}", kOffer, place_.index, step));
    }
  }
  const auto& settled = tally_.settlement();
  if (is_first()) pact_.settle(settled);
  for (auto& peer : peers_) {
    if (!may_tell(peer)) continue;
    if (is_first() && std::exchange(peer.told, settled) != settled)
      say(peer.socket, fmt::format("{} {} {}", kSettled, settled.common, settled.decided));
    if (stopping_ && !std::exchange(peer.told_to_stop, true)) say(peer.socket, kStop);
  }
}

void Peers::work() {
  if (!is_first()) {
    const auto& first = place_.rendezvous;
    peers_.push_back({connect_to(first.address, first.peer_port, leave_.reader.get())});
    say(peers_.front().socket, password_);
  }
  bool failed = false;
  while (!failed && !is_readable(leave_.reader.get())) {
    std::vector fds{leave_.reader.get(), wake_.reader.get(), pact_.fd(), place_.listener.get()};
    for (const auto& peer : peers_) fds.push_back(peer.socket.get());
    wait_readable(fds, 3600);
    std::array<char, 1> nothing{};
    wake_.read(nothing);
    if (auto socket = accept_from(place_.listener); socket && peers_.size() < kMostConnections)
      peers_.push_back({std::move(socket)});
    for (auto& peer : peers_) failed = listen_to(peer) || failed;
    std::erase_if(peers_, [](const Peer& peer) { return !peer.socket; });
    tell_news();
  }
  if (!failed) return;
  on_trouble_(true);
  // This is how the first host passes it on.
  peers_.clear();
}

bool Peers::listen_to(Peer& peer) {
  const auto bytes = receive(peer.socket);
  peer.unread += bytes.value_or("");
  for (auto end = peer.unread.find('\n'); end != std::string::npos && peer.socket;
       end = peer.unread.find('\n')) {
    hear(peer, peer.unread.substr(0, end));
    peer.unread.erase(0, end + 1);
  }
  if (!peer.socket || (bytes && peer.unread.size() <= kLongestLine)) return false;
  peer.socket.close();
  return peer.knows_password;
}

void Peers::hear(Peer& peer, const std::string& line) {
  if (!peer.knows_password && line == password_) {
    peer.knows_password = true;
    if (is_first()) say(peer.socket, password_);
  } else if (!peer.knows_password || line == kGoodbye) {
    peer.socket.close();
  } else if (line == kStop) {
    if (!stopping_.exchange(true)) on_trouble_(false);
  } else if (const auto words = split(line, ' '); words.size() == 3) {
    const auto first = parse_integer(words[1]).value_or(0);
    const auto second = parse_integer(words[2]).value_or(0);
    if (words[0] == kOffer) tally_.add(first, second);
    if (words[0] == kSettled) pact_.settle({first, second});
  }
}

}  // namespace tpu_run
