#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "tpu_run/launch/checkpoints/save_pact.hpp"
#include "tpu_run/remote/wire/messages.hpp"

namespace tpu_run {

/// Ties the launchers of a slice to each other, so that they fail together and agree on their saves
/// with no laptop to tell them. Each keeps a connection to the first, and one that ends without a
/// goodbye is a failure: so is destroying this object, or the death of its process. Where a
/// firewall keeps them apart, nothing happens.
class Peers {
 public:
  struct Place {
    /// Only the first host has one.
    Fd listener;
    Rendezvous rendezvous;
    std::size_t index = 0;
  };
  /// `on_trouble` is called on another thread. `pact` must outlive this.
  Peers(Place place, const Job& job, SavePact& pact, std::function<void(bool failed)> on_trouble);
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;
  ~Peers();

  /// Has the other hosts save and stop.
  void ask_to_stop();
  /// Has the destructor say goodbye.
  void leave_in_good_order() { good_order_ = true; }

 private:
  struct Peer {
    Fd socket;
    std::string unread;
    bool knows_password = false;
    bool told_to_stop = false;
    Settlement told;
  };
  void work();
  void tell_news();
  void say_goodbye();
  [[nodiscard]] bool is_first() const { return place_.index == 0; }
  [[nodiscard]] bool may_tell(const Peer& peer) const { return !is_first() || peer.knows_password; }
  /// True if the peer has failed.
  bool listen_to(Peer& peer);
  void hear(Peer& peer, const std::string& line);

  Place place_;
  std::string password_;
  SavePact& pact_;
  OfferTally tally_;
  std::function<void(bool failed)> on_trouble_;
  std::vector<Peer> peers_;
  std::atomic<bool> good_order_ = false;
  std::atomic<bool> stopping_ = false;
  Pipe wake_ = Pipe::small();
  Pipe leave_ = Pipe::small();
  std::thread thread_;
};

}  // namespace tpu_run
