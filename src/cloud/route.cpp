#include "tpu_run/cloud/route.hpp"

#include <re2/re2.h>

namespace tpu_run::cloud {

const Route& route_named(const std::string& name) {
  if (name == "tpu-vm") return tpu_vm_route();
  if (name == "queued") return queued_route();
  if (name == kFlexStart) return flex_start_route();
  throw Error(fmt::format("this tpu-run knows no route \"{}\"", name),
              "use the release that wrote the ledger");
}

Strings flag_if_set(const char* name, const std::string& value) {
  return value.empty() ? Strings{} : Strings{fmt::format("{}={}", name, value)};
}

void take_host_key(const Json& attribute, Machine& machine) {
  // Any process on the VM can write an attribute, and this one becomes a line of known_hosts.
  static const RE2 kKey("(ssh|ecdsa)-[a-z0-9-]+ [A-Za-z0-9+/=]+");
  const auto key = text_at(attribute, "/key") + ' ' + text_at(attribute, "/value");
  if (text_at(attribute, "/namespace") == "hostkeys" && RE2::FullMatch(key, kKey) &&
      !contains(machine.host_keys, key))
    machine.host_keys.push_back(key);
}

}  // namespace tpu_run::cloud
