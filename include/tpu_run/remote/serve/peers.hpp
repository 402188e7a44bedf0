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
  /// Only the first host has a `listener`. `on_failure` is called at most once, on another thread.
  Peers(Fd listener, Rendezvous rendezvous, std::string password, std::function<void()> on_failure);
  Peers(const Peers&) = delete;
  Peers& operator=(const Peers&) = delete;
  ~Peers();

  /// Has the destructor say goodbye.
  void leave_in_good_order() { good_order_ = true; }

 private:
  struct Peer {
    Fd socket;
    std::string heard;
  };
  void work();
  /// True if the peer has failed.
  bool listen_to(Peer& peer);

  Fd listener_;
  Rendezvous rendezvous_;
  std::string password_;
  std::function<void()> on_failure_;
  std::vector<Peer> peers_;
  std::atomic<bool> good_order_ = false;
  Pipe leave_ = Pipe::small();
  std::thread thread_;
};

}  // namespace tpu_run
