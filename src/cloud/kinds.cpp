#include "tpu_run/cloud/kinds.hpp"

#include <algorithm>
#include <cmath>

#include "tpu_run/cloud/order.hpp"

namespace tpu_run::cloud {
namespace {

void sort_out(Look& look, const Kind& kind, const Json& items, const Resource& resource,
              const std::string& rental_id) {
  look.sighting = Sighting::not_found;
  for (const auto& item : items) {
    const auto name = last_part(text_at(item, "/name"));
    const bool is_it = kind.role == Kind::Role::requested ? name == resource.name
                                                          : name.starts_with(resource.name + "-");
    if (!is_it) continue;
    if (kind.role == Kind::Role::leftover || kind.label_of(item, kMark) == rental_id) {
      look.names.push_back(name);
      look.state = state_of(item);
      look.is_billing = look.is_billing || is_billing_state(state_of(item));
    }
    look.sighting = look.names.empty() ? Sighting::foreign : Sighting::present;
  }
}

}  // namespace

const std::vector<Kind>& all_kinds() {
  using enum Kind::Api;
  using enum Kind::Role;
  static const std::vector<Kind> kKinds{
      {"request",
       {"tpus", "queued-resources"},
       tpu,
       requested,
       "/tpu/nodeSpec/0/node/labels",
       {"--force"}},
      {"node", {"tpus", "tpu-vm"}, tpu, requested, "/labels"},
      {"group", {"instance-groups", "managed"}, zonal, requested, nullptr},
      {"vms", {"instances"}, zonal, member, "/labels"},
      {"template", {"instance-templates"}, regional, requested, "/properties/labels"},
      {"policy", {"resource-policies"}, regional, requested, nullptr},
      {"disks", {"disks"}, zonal, leftover, "/labels"},
      {"addresses", {"addresses"}, regional, leftover, "/labels"}};
  return kKinds;
}

const Kind& kind_named(const std::string& name) {
  const auto& kinds = all_kinds();
  const auto found =
      std::find_if(kinds.begin(), kinds.end(), [&](const Kind& kind) { return kind.name == name; });
  if (found != kinds.end()) return *found;
  throw Error(fmt::format("this tpu-run knows no resource of the kind \"{}\"", name),
              "use the release that wrote the ledger");
}

Strings Kind::command(const std::string& verb, const Strings& names,
                      const std::string& zone) const {
  return Strings{"compute"} + group + Strings{verb} + names +
         Strings{api == Api::regional ? "--region=" + region_of(zone) : "--zone=" + zone};
}

Strings Kind::list_command(const std::string& prefix, const std::string& zone) const {
  const auto list = Strings{"compute"} + group + Strings{"list"};
  if (api == Api::tpu)
    return list + Strings{"--zone=" + (zone.empty() ? "-" : zone), "--filter=name~" + prefix,
                          "--log-http"};
  auto words = list + Strings{"--filter=name~^" + prefix};
  // So that an outage elsewhere leaves no doubt here. That flag is deprecated for policies.
  if (!zone.empty() && name != "policy")
    words.push_back(api == Api::zonal ? "--zones=" + zone : "--regions=" + region_of(zone));
  return words;
}

std::vector<Strings> Kind::look_commands(const std::string& name, const std::string& zone) const {
  if (api != Api::tpu) return {list_command(name, zone)};
  return {command("describe", {name}, zone), list_command(name, zone)};
}

Strings Kind::delete_command(const Strings& names, const std::string& zone) const {
  return command("delete", names, zone) + delete_flags;
}

std::string Kind::label_of(const Json& item, const std::string& label) const {
  if (labels != nullptr) return text_at(item, fmt::format("{}/{}", labels, label).c_str());
  for (const auto& pair : split(text_at(item, "/description"), ',')) {
    if (pair.starts_with(label + '=')) return pair.substr(label.size() + 1);
  }
  return "";
}

std::string marks_of(const std::string& rental_id, const Lease& lease, std::int64_t machines) {
  auto marks = fmt::format("{}={},{}={:.0f}", kMark, rental_id, kEndMark, std::ceil(lease.ends_at));
  if (!lease.price_per_hour) return marks;
  return fmt::format("{},{}={:.0f}", marks, kPriceMark,
                     *lease.price_per_hour * 100 / static_cast<double>(machines));
}

Look look_for(Gcloud& gcloud, const Resource& resource, const std::string& rental_id,
              const CallLimits& limits) {
  const auto& kind = kind_named(resource.kind);
  Look look;
  const auto ask = [&](const Strings& words) {
    look.reply = gcloud.call(words, limits);
    look.calls.push_back(look.reply.call);
    return look.reply.ok();
  };
  const auto commands = kind.look_commands(resource.name, resource.zone);
  if (commands.size() > 1) {
    if (ask(commands.front())) {
      auto item = look.reply.json.is_object() ? look.reply.json : Json::object();
      item["name"] = resource.name;
      sort_out(look, kind, Json::array({item}), resource, rental_id);
    }
    if (look.reply.fault != Fault::not_found) return look;
  }
  if (ask(commands.back()) && look.reply.json.is_array())
    sort_out(look, kind, look.reply.json, resource, rental_id);
  return look;
}

std::string state_of(const Json& item) {
  return text_at(item, "/state") + text_at(item, "/state/state") + text_at(item, "/status");
}

bool is_billing_state(const std::string& state) {
  return state == "READY" || state == "ACTIVE" || state == "RUNNING";
}

}  // namespace tpu_run::cloud
