#include "tpu_run/cloud/bucket_preflight.hpp"

#include <set>

#include "tpu_run/bucket/store.hpp"
#include "tpu_run/cloud/route.hpp"

namespace tpu_run::cloud {
namespace {

using Level = Finding::Level;

Strings regions_of(const Json& bucket) {
  static const std::map<std::string, Strings> kPairs{
      {"nam4", {"us-central1", "us-east1"}},
      {"eur4", {"europe-north1", "europe-west4"}},
      {"eur5", {"europe-west1", "europe-west2"}},
      {"eur7", {"europe-west2", "europe-west3"}},
      {"eur8", {"europe-west3", "europe-west6"}},
      {"asia1", {"asia-northeast1", "asia-northeast2"}}};
  const auto location = lower(text_at(bucket, "/location"));
  auto regions = kPairs.contains(location) ? kPairs.at(location) : Strings{location};
  for (const auto& region : list_at(bucket, "/customPlacementConfig/dataLocations"))
    regions.push_back(lower(json_text(region)));
  return regions;
}

/// For the bucket that keeps the run, whose objects are replaced and deleted all the time.
std::optional<Finding> judge_retention(const Json& settings, const std::string& bucket) {
  const auto update = "`gcloud storage buckets update " + bucket;
  if (settings.contains("retentionPolicy") || member(settings, "defaultEventBasedHold") == true)
    return Finding{Level::problem, bucket,
                   fmt::format("{} retains its objects, and a run must replace them", bucket),
                   "use a bucket with no retention policy or default hold"};
  const auto kept_s =
      json_text(member(member(settings, "softDeletePolicy"), "retentionDurationSeconds"));
  if (parse_integer(kept_s).value_or(0) == 0 &&
      member(member(settings, "versioning"), "enabled") != true)
    return std::nullopt;
  return Finding{Level::note, bucket,
                 fmt::format("{} keeps deleted objects, so pruned checkpoints go on being billed; "
                             "{} --clear-soft-delete --no-versioning` ends that",
                             bucket, update)};
}

}  // namespace

Finding judge_bucket(const Reply& reply, const std::string& bucket, const Strings& zones,
                     bool allow_egress, const std::string& run_address) {
  const auto level = allow_egress ? Level::note : Level::problem;
  if (reply.fault == Fault::not_found)
    return {
        Level::problem, bucket, fmt::format("the bucket {} does not exist", bucket),
        fmt::format(
            "make it: `gcloud storage buckets create {} --location={} --soft-delete-duration=0`",
            bucket, region_of(zones.front()))};
  if (reply.fault == Fault::denied)
    return {level, bucket, fmt::format("cannot tell where {} is: {}", bucket, reply.message),
            "ask for storage.buckets.get on it, or set cloud.allow_egress to use it unseen"};
  if (!reply.ok()) return unanswered(Level::problem, bucket.c_str(), reply, "read " + bucket);
  const auto retention = (run_address + '/').starts_with(bucket + '/')
                             ? judge_retention(reply.json, bucket)
                             : std::nullopt;
  if (retention && retention->level == Level::problem) return *retention;
  const auto regions = regions_of(reply.json);
  for (const auto& zone : zones) {
    if (contains(regions, region_of(zone))) continue;
    return {
        level, bucket,
        fmt::format("the bucket {} is in {}, so each byte between it and {} is charged as egress",
                    bucket, regions.front(), zone),
        "use a bucket and zones of one region, or set cloud.allow_egress"};
  }
  return retention.value_or(Finding{Level::ok, bucket, "is in " + regions.front()});
}

std::vector<Strings> bucket_queries(const Strings& addresses) {
  std::set<Strings> queries;
  for (const auto& address : addresses)
    queries.insert(
        {"storage", "buckets", "describe", "--raw", "gs://" + bucket::bucket_of(address)});
  return {queries.begin(), queries.end()};
}

Preflight examine_buckets(Gcloud& gcloud, const Strings& addresses, const std::string& zone,
                          bool allow_egress, const std::string& run_address) {
  Preflight found;
  for (const auto& query : bucket_queries(addresses))
    found.findings.push_back(
        judge_bucket(gcloud.call(query), query.back(), {zone}, allow_egress, run_address));
  return found;
}

}  // namespace tpu_run::cloud
