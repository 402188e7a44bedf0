#include "tpu_run/cloud/preflight.hpp"

#include <set>

#include "tpu_run/bucket/store.hpp"
#include "tpu_run/cloud/route.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/os/parallel.hpp"

namespace tpu_run::cloud {
namespace {

using Level = Finding::Level;

/// The oldest release that was tried, and the first with FLEX_START outside beta.
constexpr int kOldestGcloud = 528;
constexpr int kOldestGcloudForFlexStart = 539;

Finding unanswered(Level level, const char* name, const Reply& reply, const std::string& action) {
  const auto error = reply.error(action);
  return {level, name, error.what(), error.hint()};
}

Finding judge_version(const Reply& reply, const std::string& version, const Order& order) {
  if (!reply.ok()) return unanswered(Level::problem, "gcloud", reply, "run gcloud");
  const int oldest = order.is_flex_start() ? kOldestGcloudForFlexStart : kOldestGcloud;
  if (parse_integer(version.substr(0, version.find('.'))).value_or(oldest) >= oldest)
    return {Level::ok, "gcloud", version};
  return {
      Level::problem, "gcloud",
      fmt::format("gcloud is {}, and the route {} needs {} or later", version, order.route, oldest),
      "update it: `gcloud components update`, or with the package manager that installed it"};
}

// Those who may rent a TPU often may not read the billing or the policy, so that is only a note.
Finding judge_billing(const Reply& reply, const Order& order) {
  if (!reply.ok()) return unanswered(Level::note, "billing", reply, "tell whether billing is on");
  if (member(reply.json, "billingEnabled") == true) return {Level::ok, "billing", "on"};
  return {Level::problem, "billing", fmt::format("billing is off for {}", order.project),
          "link a billing account: `gcloud billing projects link`"};
}

Finding judge_host_keys(const Reply& reply, bool hidden, const Order& order) {
  if (!reply.ok())
    return unanswered(Level::note, "host keys", reply, "tell whether policy hides the host keys");
  if (!hidden) return {Level::ok, "host keys", "VMs may publish them, so they are verified"};
  const std::string cause = "the policy compute.disableGuestAttributesAccess hides ";
  if (order.iap && !order.is_flex_start())
    return {Level::problem, "host keys", cause + "the names that IAP needs to reach a TPU node",
            "have the organisation allow guest attributes, or remove cloud.iap"};
  if (order.may_trust_first_use)
    return {Level::note, "host keys", cause + "the host keys; the first to answer is trusted"};
  return {Level::problem, "host keys", cause + "the host keys, so no VM can be verified",
          kHiddenKeysHint};
}

Finding judge_offer(const Reply& reply, const Order& order, const std::string& zone) {
  const auto& name = order.accelerator.name;
  if (reply.ok()) return {Level::ok, zone, fmt::format("offers {}", name)};
  if (reply.fault == Fault::not_found || reply.fault == Fault::rejected)
    return {Level::problem, zone,
            fmt::format("{} does not offer {} by {}: {}", zone, name, order.route, reply.message),
            "choose other cloud.zones, or another cloud.accelerator"};
  return unanswered(Level::problem, zone.c_str(), reply,
                    fmt::format("ask for {} in {}", name, zone));
}

/// The guard tests its permission only once it is paid for, and then we may not be there to hear.
Finding judge_guard(const Reply& policy, const Json& project, const Order& order) {
  const auto account =
      order.create_arg("--service-account")
          .value_or(order.service_account.empty() ? text_at(project, "/defaultServiceAccount")
                                                  : order.service_account);
  const auto roles =
      Strings{"roles/owner", "roles/editor"} +
      (order.is_flex_start() ? Strings{"roles/compute.admin", "roles/compute.instanceAdmin.v1"}
                             : Strings{"roles/tpu.admin", "roles/tpu.editor"});
  for (const auto& binding : list_at(policy.json, "/bindings")) {
    const auto members = list_at(binding, "/members");
    if (contains(roles, text_at(binding, "/role")) && !binding.contains("condition") &&
        std::find(members.begin(), members.end(), "serviceAccount:" + account) != members.end())
      return {Level::ok, "guard", fmt::format("{} has {}", account, text_at(binding, "/role"))};
  }
  if (!policy.ok() && policy.fault != Fault::denied)
    return unanswered(Level::problem, "guard", policy, "read the project's roles");
  return {
      Level::problem, "guard",
      fmt::format("{} that the VM may delete itself; if it may not, nothing keeps the lifetime",
                  policy.ok() ? "the project's roles do not show"
                              : "you may not read the project's roles, which would show"),
      fmt::format("run `{}`; if that account has the permission by a custom role, a group or a "
                  "folder, or you know that it has, set cloud.guard_role to trust",
                  shell_join({"gcloud", "projects", "add-iam-policy-binding", order.project,
                              "--member=serviceAccount:" + account, "--role=" + roles.back()}))};
}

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

bool asks_for_os_login(const Json& project) {
  for (const auto& item : list_at(project, "/commonInstanceMetadata/items")) {
    if (text_at(item, "/key") == "enable-oslogin") return is_switched_on(text_at(item, "/value"));
  }
  return false;
}

}  // namespace

bool is_switched_on(const std::string& value) {
  return contains(Strings{"true", "t", "1"}, lower(value));
}

void Preflight::require_ready() const {
  for (const auto& finding : findings) {
    if (finding.level == Level::problem) throw Error(finding.detail, finding.hint);
  }
  for (const auto& finding : findings) {
    if (finding.level == Level::note) log_warning(finding.detail);
  }
}

std::vector<Strings> preflight_queries(const Order& order) {
  std::vector<Strings> queries{{"version"},
                               {"compute", "project-info", "describe"},
                               {"billing", "projects", "describe", order.project},
                               {"resource-manager", "org-policies", "describe",
                                "compute.disableGuestAttributesAccess", "--effective"}};
  if (order.needs_guard_role()) queries.push_back({"projects", "get-iam-policy", order.project});
  for (auto& query : bucket_queries(order.addresses)) queries.push_back(std::move(query));
  for (const auto& zone : order.zones)
    queries.push_back(route_named(order.route).offer_query(order, zone));
  return queries;
}

Preflight examine_project(Gcloud& gcloud, const Order& order) {
  Preflight found;
  for (const auto* program : {"ssh", "ssh-keygen"}) {
    if (find_program(program, own_variables())) continue;
    found.findings.push_back({Level::problem, program,
                              fmt::format("{} is not on the PATH", program),
                              "install the OpenSSH client"});
  }
  if (!found.findings.empty()) return found;
  const auto queries = preflight_queries(order);
  const auto first_offer = queries.size() - order.zones.size();
  std::vector<Reply> replies(queries.size());
  parallel_for(queries.size(), kMostCallsAtOnce,
               [&](std::size_t i) { replies[i] = gcloud.call(queries[i]); });
  const auto& [version, project, billing, policy] =
      std::tie(replies[0], replies[1], replies[2], replies[3]);
  found.gcloud_version = text_at(version.json, "/Google Cloud SDK");
  found.findings.push_back(judge_version(version, found.gcloud_version, order));
  if (!version.ok()) return found;
  if (!project.ok()) {
    found.findings.push_back(
        unanswered(Level::problem, "project", project, "read the project " + order.project));
    return found;
  }
  found.os_login = order.os_login.value_or(asks_for_os_login(project.json));
  found.host_keys_hidden = member(member(policy.json, "booleanPolicy"), "enforced") == true;
  found.findings.push_back(
      {Level::ok, "project", order.project + (found.os_login ? ", with OS Login" : "")});
  found.findings.push_back(judge_billing(billing, order));
  found.findings.push_back(judge_host_keys(policy, found.host_keys_hidden, order));
  if (order.needs_guard_role())
    found.findings.push_back(judge_guard(replies[4], project.json, order));
  for (auto i = first_offer - bucket_queries(order.addresses).size(); i < first_offer; ++i)
    found.findings.push_back(
        judge_bucket(replies[i], queries[i].back(), order.zones, order.allow_egress, order.bucket));
  for (std::size_t i = 0; i < order.zones.size(); ++i)
    found.findings.push_back(judge_offer(replies[first_offer + i], order, order.zones[i]));
  return found;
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
