#pragma once

#include <string>
#include <vector>

#include "tpu_run/cloud/gcloud.hpp"
#include "tpu_run/cloud/order.hpp"
#include "tpu_run/launch/readiness.hpp"

namespace tpu_run::cloud {

/// What the project lets us do, found for free.
struct Preflight {
  std::vector<Finding> findings;
  std::string gcloud_version;
  bool os_login = false;
  /// Organisation policy keeps VMs from publishing their host keys.
  bool host_keys_hidden = false;

  /// Throws the first problem as an Error.
  void require_ready() const;
};

/// The gcloud commands that examine_project() runs. All are reads.
std::vector<Strings> preflight_queries(const Order& order);
Preflight examine_project(Gcloud& gcloud, const Order& order);
/// For a question that gcloud could not answer.
Finding unanswered(Finding::Level level, const char* name, const Reply& reply,
                   const std::string& action);

/// A value of metadata, as the VM's guest agent reads it.
bool is_switched_on(const std::string& value);

constexpr const char* kHiddenKeysHint =
    "have the organisation allow guest attributes, or set cloud.host_keys to trust-first-use to "
    "accept whatever key answers first";

}  // namespace tpu_run::cloud
