#include <re2/re2.h>

#include "tpu_run/cloud/access.hpp"
#include "tpu_run/cloud/guest.hpp"
#include "tpu_run/cloud/kinds.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/sha256.hpp"
#include "tpu_run/remote/remote.hpp"

namespace tpu_run::cloud {
namespace {

/// Its lifetime is its owner's to keep.
constexpr double kForeverS = 365 * 24 * 3600;

bool can_reach(const Ledger& ledger) {
  try {
    require_reachable({.hosts = hosts_of(ledger)});
    return unix_time_s() < ledger.leases.back().ends_at - kForeverS / 2;
  } catch (const Error&) {
    return false;
  }
}

/// How to get in is the config's to say. What it is, is the node's.
Order order_for(const Config& config, const Json& overrides) {
  Settings settings;
  settings.add(config.values);
  settings.add({{"cloud",
                 {{"route", "tpu-vm"},
                  {"wait", 1},
                  {"lifetime", kForeverS},
                  {"bucket", "none"},
                  {"guard_role", "trust"},
                  {"spot", nullptr},
                  {"max_cost", nullptr},
                  {"accelerator", "v2-8"}}}});
  settings.add({{"cloud", overrides}});
  return Order(Config(settings));
}

std::pair<std::string, Json> find_node(Gcloud& gcloud, const std::string& name,
                                       const Strings& zones) {
  for (const auto& zone : zones) {
    auto reply = gcloud.call(kind_named("node").command("describe", {name}, zone));
    if (reply.ok()) return {zone, std::move(reply.json)};
    if (reply.fault != Fault::not_found) throw reply.error("find the TPU " + name);
  }
  throw Error(
      fmt::format("--on {} is no rental's folder, and no TPU in {}", name, list_briefly(zones)),
      "check cloud.project and cloud.zones; `tpu-run launch --ssh` reaches any other machine");
}

void admit_key(Rental& rental, const Json& node) {
  const auto ours = read_file(rental.folder / kSshKeysFile);
  const auto theirs = text_at(node, "/metadata/ssh-keys");
  if (contains(theirs, ours)) return;
  const auto& lease = rental.ledger.leases.back();
  // A flags file keeps the keys' commas and lines as they are.
  const auto flags = rental.folder / "flags.json";
  write_file(flags, compact_json({{"--update-metadata",
                                   {{"ssh-keys", std::string(trim(theirs + '\n' + ours))}}}}));
  const auto reply =
      rental.gcloud.call(kind_named("node").command("update", {lease.name}, lease.zone) +
                         Strings{"--flags-file=" + flags.string()});
  if (!reply.ok()) throw reply.error("add a key to " + lease.name);
}

}  // namespace

Ledger borrow(const std::string& name, const Config& config) {
  if (!RE2::FullMatch(name, "[a-z][a-z0-9-]*"))
    throw Error(fmt::format("--on {} is no rental's folder, and no TPU's name", name),
                "`tpu-run cloud audit` lists what is rented");
  const auto known = order_for(config, Json::object());
  const auto id =
      sha256(fmt::format("{} {} {}", known.project, join(known.zones, " "), name)).substr(0, 12);
  auto ledger = open_ledger(id).value_or(
      Ledger{.schema_version = kSchemaVersion, .id = id, .is_borrowed = true});
  if (!ledger.leases.empty() &&
      (probe_lock(private_folder(id) / kLockFile).held || can_reach(ledger)))
    return ledger;
  Gcloud gcloud(known.project);
  const auto [zone, node] = find_node(gcloud, name, known.zones);
  const auto order =
      order_for(config, {{"zones", {zone}}, {"accelerator", text_at(node, "/acceleratorType")}});
  auto project = examine_project(gcloud, order);
  project.require_ready();
  if (const auto asked = text_at(node, "/metadata/enable-oslogin"); !asked.empty())
    project.os_login = is_switched_on(asked);
  take_order(ledger, order);
  ledger.leases = {
      {.name = name, .zone = zone, .lifetime_s = kForeverS, .ends_at = unix_time_s() + kForeverS}};
  auto seen = tpu_vm_route().observe(gcloud, ledger, ledger.leases.back(), {});
  if (seen.phase != Observation::Phase::ready)
    throw Error(fmt::format("{} is not ready: it is {}", name, seen.state),
                "start it, or wait for it");
  Interrupts interrupts;
  Rental rental(ledger, gcloud);
  rental.ledger = ledger;
  const auto user = make_login(rental, order, project, interrupts);
  if (!project.os_login) admit_key(rental, node);
  if (reach(rental, order, project, user, std::move(seen), interrupts).empty())
    throw Error(name + " was lost before it could be reached", "start it again, or name another");
  return rental.ledger;
}

}  // namespace tpu_run::cloud
