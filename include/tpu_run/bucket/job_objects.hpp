#pragma once

#include <map>
#include <memory>

#include "tpu_run/bucket/store.hpp"
#include "tpu_run/launch/plan.hpp"

namespace tpu_run::bucket {

// Objects that the job reads or writes by itself. They are recorded by generation and CRC32C, and
// never downloaded. Such a checkpoint's record has them as its inline state.

/// `checkpoints.dir` of a config, for this run, if it is in a bucket; else empty. Throws Error.
std::string checkpoint_address(const Json& config, const std::string& run_id);
/// The `inputs` of a config that are in a bucket.
Strings bucket_inputs(const Json& config);

/// Throws Denied for one that does not exist.
InputDigests describe_inputs(Store& store, const Strings& inputs);
/// Throws Denied unless we can write, list and delete there. `name` is this caller's own.
void require_writable(Store& store, const std::string& address, const std::string& name);

/// For a new run. Throws Denied if its folder in a bucket holds saves, which a framework would
/// restore or prune as its own.
void require_no_saves(Store& store, const Json& config, const std::string& run_id);
/// Throws Error if the checkpoint that the plan restores has changed in its bucket.
std::shared_ptr<BucketSaves> watch_saves(std::unique_ptr<Store> store, const Plan& plan);
/// For a lost attempt: drops the saves that the job has since pruned there, and adds one that it
/// finished unseen.
void review_bucket_saves(Store& store, const fs::path& root,
                         std::map<std::int64_t, Checkpoint>& saves);

}  // namespace tpu_run::bucket
