#pragma once

#include <atomic>
#include <functional>
#include <thread>
#include <vector>

#include "tpu_run/os/pipe.hpp"
#include "tpu_run/remote/wire/messages.hpp"

namespace tpu_run {

/// Ties the launchers of a slice to each other, so that they fail together with no laptop to tell
/// them. Each keeps a connection to the first, and one that ends without a goodbye is a failure:
/// so is destroying this object, or the death of its process. Where a firewall keeps them apart,
/// nothing happens.
class Peers {
 public:
  /// Only the first host has a `listener`. `on_trouble` is called on another thread.
  Peers(Fd listener, Rendezvous rendezvous, std::string password,
        std::function<void(bool failed)> on_trouble);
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
    std::string heard;
    bool told_to_stop = false;
  };
  void work();
  void pass_on_stop();
  [[nodiscard]] bool is_known(const Peer& peer) const;
  /// True if the peer has failed.
  bool listen_to(Peer& peer);

  Fd listener_;
  Rendezvous rendezvous_;
  std::string password_;
  std::function<void(bool failed)> on_trouble_;
  std::vector<Peer> peers_;
  std::atomic<bool> good_order_ = false;
  std::atomic<bool> stopping_ = false;
  Pipe wake_ = Pipe::small();
  Pipe leave_ = Pipe::small();
  std::thread thread_;
};

}  // namespace tpu_run
