#pragma once

#include <atomic>
#include <future>

#include "tpu_run/cloud/route.hpp"

namespace tpu_run::cloud {

/// Writes what an observation shows into the lease.
void record_observation(Lease& lease, const Observation& seen);

/// The loss of machines that nothing is left of, or that are being deleted.
constexpr const char* kGone = "gone";
/// What has become of the machines of the ledger's last lease; empty while they may live, or come.
std::string ask_for_loss(Gcloud& gcloud, Ledger& ledger, const CallLimits& limits = {});

/// Whether its lifetime is over, and nobody has seen it stop billing before that.
bool has_expired(const Lease& lease);
/// Whether we have asked for its delete while it was billing.
bool was_cut_short(const Lease& lease);

/// Tells a lost connection, which is worth waiting out, from a lost machine.
class Lookout {
 public:
  Lookout(Gcloud& gcloud, Ledger& ledger);
  Lookout(const Lookout&) = delete;
  Lookout& operator=(const Lookout&) = delete;
  ~Lookout() { leaving_ = true; }

  /// Never waits.
  bool is_machine_lost(bool connected);
  /// The machine's state, once it is lost.
  [[nodiscard]] const std::string& loss() const { return loss_; }

 private:
  Gcloud& gcloud_;
  Ledger& ledger_;
  std::string loss_;
  bool is_suspect_ = false;
  double looked_at_;
  std::atomic<bool> leaving_ = false;
  std::future<Observation> look_;
};

}  // namespace tpu_run::cloud
