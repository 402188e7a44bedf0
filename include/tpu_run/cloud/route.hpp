#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tpu_run/cloud/gcloud.hpp"
#include "tpu_run/cloud/order.hpp"
#include "tpu_run/dossier/ledger.hpp"

namespace tpu_run::cloud {

/// One create command.
struct Request {
  /// The kind that it creates, then those that this makes in turn. All take the lease's name.
  Strings kinds;
  Strings words;
};

/// One VM.
struct Machine {
  std::string name;
  std::string internal_address;
  std::string external_address;
  /// "ssh-ed25519 AAAA...", as the VM has told the API.
  Strings host_keys;
};

struct Observation {
  enum class Phase : std::uint8_t {
    /// The API could not be asked, or what it shows lacks our mark.
    unknown,
    missing,
    /// For capacity.
    waiting,
    /// Also any state that we do not know.
    starting,
    ready,
    no_capacity,
    failed
  };

  Phase phase = Phase::unknown;
  /// The API's own word, and its reason.
  std::string state;
  /// It was there, with our mark.
  bool is_ours = false;
  bool is_billing = false;
  /// The API itself will end every machine.
  bool is_limited = false;
  /// With `no_capacity`: the API goes on asking for it.
  bool keeps_trying = false;
  std::vector<Machine> machines;
  /// As far as identify() needs to know them: those that are on their way, or there.
  std::vector<Machine> expected;
  Reply reply;
};

/// What the guard deletes.
struct GuardTarget {
  std::string api;
  /// Below `api`, up to the resource's name.
  std::string collection;
  std::string query;
};

/// A way to get a TPU. Deleting and confirming go by each resource's kind: see kinds.hpp.
class Route {
 public:
  virtual ~Route() = default;

  /// A read that succeeds only if the API is on and the zone has this accelerator.
  [[nodiscard]] virtual Strings offer_query(const Order& order, const std::string& zone) const = 0;
  /// In order; the last one asks for the machines. `metadata` are the flags that carry ours.
  [[nodiscard]] virtual std::vector<Request> requests(const Order& order, const Ledger& ledger,
                                                      const Lease& lease,
                                                      const Strings& metadata) const = 0;
  [[nodiscard]] virtual GuardTarget guard_target(const Ledger& ledger,
                                                 const Lease& lease) const = 0;
  virtual Observation observe(Gcloud& gcloud, const Ledger& ledger, const Lease& lease,
                              const CallLimits& limits) const = 0;
  /// Fills in the host keys that are published by now and, for IAP, the names that it knows.
  virtual Reply identify(Gcloud& gcloud, const Lease& lease, bool for_iap,
                         std::vector<Machine>& machines, const CallLimits& limits) const = 0;
};

const Route& tpu_vm_route();
const Route& queued_route();
const Route& flex_start_route();
/// Throws Error for a route that only a later release knows.
const Route& route_named(const std::string& name);

/// {"--name=value"}, or nothing for an empty value.
Strings flag_if_set(const char* name, const std::string& value);
/// Adds a guest attribute to the machine's keys, if it is a host key.
void take_host_key(const Json& attribute, Machine& machine);

constexpr const char* kCloudPlatformScope =
    "--scopes=https://www.googleapis.com/auth/cloud-platform";

}  // namespace tpu_run::cloud
