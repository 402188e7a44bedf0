#include "tpu_run/cloud/preflight.hpp"

#include "tpu_run/cloud/bucket_preflight.hpp"
#include "tpu_run/cloud/route.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/os/parallel.hpp"

namespace tpu_run::cloud {
namespace {

using Level = Finding::Level;

/// The oldest release that was tried, and the first with FLEX_START outside beta.
constexpr int kOldestGcloud = 528;
constexpr int kOldestGcloudForFlexStart = 539;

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

bool asks_for_os_login(const Json& project) {
  for (const auto& item : list_at(project, "/commonInstanceMetadata/items")) {
    if (text_at(item, "/key") == "enable-oslogin") return is_switched_on(text_at(item, "/value"));
  }
  return false;
}

}  // namespace

Finding unanswered(Level level, const char* name, const Reply& reply, const std::string& action) {
  const auto error = reply.error(action);
  return {level, name, error.what(), error.hint()};
}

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

}  // namespace tpu_run::cloud
