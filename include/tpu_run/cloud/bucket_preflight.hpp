#pragma once

#include "tpu_run/cloud/preflight.hpp"

namespace tpu_run::cloud {

// `run_address` is the one that keeps the run, if any.

/// One gcloud command for each bucket of these addresses. Its last word is the bucket.
std::vector<Strings> bucket_queries(const Strings& addresses);
Finding judge_bucket(const Reply& reply, const std::string& bucket, const Strings& zones,
                     bool allow_egress, const std::string& run_address);
/// Only the buckets, for a machine that is there already.
Preflight examine_buckets(Gcloud& gcloud, const Strings& addresses, const std::string& zone,
                          bool allow_egress, const std::string& run_address);

}  // namespace tpu_run::cloud
