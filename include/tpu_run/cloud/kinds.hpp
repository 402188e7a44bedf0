#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tpu_run/cloud/gcloud.hpp"
#include "tpu_run/dossier/ledger.hpp"

namespace tpu_run::cloud {

/// The label whose value is a rental's id. Every name that we give starts with it too.
constexpr const char* kMark = "tpu-run";
/// The label whose value is the Unix time by which the resource should be gone.
constexpr const char* kEndMark = "tpu-run-ends";
/// The label whose value is what one node or VM costs, in US cents an hour.
constexpr const char* kPriceMark = "tpu-run-cents";

/// A kind of resource: how gcloud names it, and where it carries our mark.
struct Kind {
  enum class Api : std::uint8_t { tpu, zonal, regional };
  enum class Role : std::uint8_t {
    requested,
    /// Made by a group, under names that start with the group's.
    member,
    /// The same, and only ever listed: it may hold data.
    leftover
  };

  std::string name;
  Strings group;
  Api api;
  Role role;
  /// A JSON pointer; null for a kind without labels, whose description holds them.
  const char* labels;
  Strings delete_flags;

  /// "gcloud ... VERB NAMES --zone=Z", or with the zone's region.
  [[nodiscard]] Strings command(const std::string& verb, const Strings& names,
                                const std::string& zone) const;
  /// What starts with `prefix`, in one zone or, with none, everywhere.
  [[nodiscard]] Strings list_command(const std::string& prefix, const std::string& zone) const;
  /// What shows that one is absent: on the TPU API a describe, and always a list.
  [[nodiscard]] std::vector<Strings> look_commands(const std::string& name,
                                                   const std::string& zone) const;
  [[nodiscard]] Strings delete_command(const Strings& names, const std::string& zone) const;
  [[nodiscard]] std::string label_of(const Json& item, const std::string& label) const;
};

const std::vector<Kind>& all_kinds();
/// Throws Error for a kind that only a later release knows.
const Kind& kind_named(const std::string& name);
/// The labels of a lease whose price is shared by `machines`, as "tpu-run=ID,...".
std::string marks_of(const std::string& rental_id, const Lease& lease, std::int64_t machines = 1);

struct Look {
  Sighting sighting = Sighting::unknown;
  /// Those that are ours.
  Strings names;
  /// It is running, and so being paid for.
  bool is_billing = false;
  std::string state;
  std::vector<std::int64_t> calls;
  /// The last.
  Reply reply;
};

/// Not found takes a list that succeeded, and on the TPU API, NOT_FOUND for the exact name as well.
Look look_for(Gcloud& gcloud, const Resource& resource, const std::string& rental_id,
              const CallLimits& limits);
/// A node's, request's or VM's state; empty for other kinds.
std::string state_of(const Json& item);
bool is_billing_state(const std::string& state);

}  // namespace tpu_run::cloud
