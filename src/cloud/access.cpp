#include "tpu_run/cloud/access.hpp"

#include <re2/re2.h>

#include <algorithm>

#include "tpu_run/cloud/guard.hpp"
#include "tpu_run/cloud/lookout.hpp"
#include "tpu_run/cloud/meter.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/os/parallel.hpp"
#include "tpu_run/os/processes.hpp"

namespace tpu_run::cloud {
namespace {

constexpr const char* kKeyFile = "key";
constexpr const char* kKnownHostsFile = "known_hosts";
constexpr const char* kHostsFile = "hosts.json";
constexpr const char* kOwnUser = "tpu-run";
constexpr int kSshFailed = 255;
constexpr double kSshTimeoutS = 30;
constexpr std::size_t kMostHostsAtOnce = 32;

/// What the API says goes into ssh's arguments only if it is a plain name or address.
bool is_plain(const std::string& word) { return RE2::FullMatch(word, R"(\w[\w.:-]*)"); }

/// ssh splits an option's value at spaces, and expands % in it.
std::string path_option(const char* name, const fs::path& path) {
  const auto escaped = replace_all(replace_all(path.string(), "\\", "\\\\"), "\"", "\\\"");
  return fmt::format("{}=\"{}\"", name, replace_all(escaped, "%", "%%"));
}

void store_hosts(const fs::path& folder, const std::vector<Host>& hosts) {
  auto stored = Json::array();
  for (const auto& host : hosts)
    stored.push_back({{"destination", host.destination},
                      {"ssh_arguments", host.ssh_arguments},
                      {"internal_address", host.internal_address},
                      {"label", host.label}});
  write_atomically(folder, kHostsFile, pretty_json({{"hosts", stored}}));
}

/// Connects to the machines, through all the "not yet" of a VM that has just started.
class Approach {
 public:
  Approach(Rental& rental, const Order& order, std::string user, Observation ready,
           Interrupts& interrupts)
      : rental_(rental),
        lease_(rental.ledger.leases.back()),
        order_(order),
        user_(std::move(user)),
        ready_(std::move(ready)),
        interrupts_(interrupts),
        reports_(ready_.machines.size()),
        logins_(ready_.machines.size()) {}

  Logins run(bool keys_are_hidden) {
    Meter meter(rental_.ledger);
    Lookout lookout(rental_.gcloud, rental_.ledger);
    const double started_at = monotonic_s();
    for (trusts_first_use_ = keys_are_hidden;;) {
      const double waited_s = monotonic_s() - started_at;
      if (order_.may_trust_first_use && waited_s > order_.patience_s / 2 && !has_keys())
        trusts_first_use_ = true;
      auto obstacle = learn_identities();
      if (!obstacle) obstacle = ask_guards();
      interrupts_.require_none();
      if (!obstacle) break;
      if (lookout.is_machine_lost(false)) return {};
      if (waited_s > order_.patience_s || unix_time_s() > lease_.ends_at) throw Error(*obstacle);
      meter.show(obstacle->what());
      interrupts_.pause(std::clamp(waited_s / 10, 0.1, 3.0));
    }
    meter.erase();
    if (trusts_first_use_)
      log_warning("the host keys were not verified: the first ones are now pinned");
    judge_guards();
    trusts_first_use_ = false;
    store_hosts(rental_.folder, hosts());
    return std::move(logins_);
  }

 private:
  [[nodiscard]] bool has_keys() const {
    return std::none_of(ready_.machines.begin(), ready_.machines.end(),
                        [](const Machine& machine) { return machine.host_keys.empty(); });
  }

  [[nodiscard]] std::string alias(std::size_t index) const {
    return fmt::format("{}-{}", lease_.name, index);
  }

  [[nodiscard]] std::string way_to(const Machine& machine) const {
    const auto& address = order_.iap ? machine.name
                          : machine.external_address.empty() || order_.is_private()
                              ? machine.internal_address
                              : machine.external_address;
    if (!is_plain(address)) return "";
    if (!order_.iap) return "HostName=" + address;
    return "ProxyCommand=" +
           shell_join({"gcloud", "compute", "start-iap-tunnel", address, "22", "--listen-on-stdin",
                       "--zone=" + lease_.zone, "--project=" + order_.project, "--verbosity=error",
                       "--quiet"});
  }

  [[nodiscard]] std::vector<Host> hosts() const {
    std::vector<Host> hosts;
    for (const auto& machine : ready_.machines) {
      const auto name = alias(hosts.size());
      Strings arguments;
      for (const auto& option :
           Strings{way_to(machine), "Port=22", "HostKeyAlias=" + name, "IdentitiesOnly=yes",
                   path_option("IdentityFile", rental_.folder / kKeyFile),
                   path_option("UserKnownHostsFile", rental_.folder / kKnownHostsFile),
                   "GlobalKnownHostsFile=/dev/null", "CheckHostIP=no", "UpdateHostKeys=no",
                   // A shared connection goes by the address, which the next VM may have too.
                   "ControlPath=none",
                   trusts_first_use_ ? "StrictHostKeyChecking=accept-new"
                                     : "StrictHostKeyChecking=yes"})
        arguments = arguments + Strings{"-o", option};
      if (!order_.jump_host.empty())
        arguments = arguments + Strings{"-o", "ProxyJump=" + order_.jump_host};
      hosts.push_back(
          {fmt::format("{}@{}", user_, name), arguments, machine.internal_address, name});
    }
    return hosts;
  }

  std::optional<Error> learn_identities() {
    const auto is_known = [&] {
      return (trusts_first_use_ || has_keys()) &&
             std::none_of(ready_.machines.begin(), ready_.machines.end(),
                          [&](const Machine& machine) { return way_to(machine).empty(); });
    };
    Reply reply;
    if (!is_known())
      reply =
          route_named(order_.route)
              .identify(rental_.gcloud, lease_, order_.iap, ready_.machines, interrupts_.limits());
    std::string known_hosts;
    for (std::size_t i = 0; i < ready_.machines.size(); ++i) {
      for (const auto& key : ready_.machines[i].host_keys)
        known_hosts += fmt::format("{} {}\n", alias(i), key);
    }
    // With none, the file holds what was pinned at first use.
    if (!known_hosts.empty()) write_atomically(rental_.folder, kKnownHostsFile, known_hosts);
    if (is_known()) return std::nullopt;
    if (reply.fault == Fault::login) throw reply.error("read the host keys");
    return Error(
        fmt::format("{} has not published its {}{}", lease_.name,
                    has_keys() ? "address" : "host keys", reply.ok() ? "" : ": " + reply.message),
        kHiddenKeysHint);
  }

  std::optional<Error> ask_guards() {
    const auto all = hosts();
    std::vector<CommandResult> results(all.size());
    const double asked_at = unix_time_s();
    parallel_for(all.size(), kMostHostsAtOnce, [&](std::size_t i) {
      if (reports_[i]) return;
      const bool has_guard = !rental_.ledger.is_borrowed;
      auto login = std::make_unique<Connection>(all[i], Prompts::never,
                                                has_guard ? guard_query(lease_) : Strings{});
      results[i] = login->await_answer(kSshTimeoutS, [&] { return interrupts_.count() > 0; });
      if (!login->was_reached()) return;
      reports_[i] =
          has_guard ? read_guard_report(results[i].out) : GuardReport{"", lease_.lifetime_s};
      if (reports_[i]) logins_[i] = std::move(login);
    });
    std::optional<Error> obstacle;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (!reports_[i]) {
        obstacle = explain(all[i], results[i]);
      } else if (results[i].returncode) {
        lease_.ends_at = std::min(lease_.ends_at, asked_at + reports_[i]->seconds_left);
      }
    }
    return obstacle;
  }

  [[nodiscard]] Error explain(const Host& host, const CommandResult& result) const {
    if (contains(result.err, "Host key verification failed"))
      throw Error(
          fmt::format("{} answered with a host key other than the one it published", host.name()),
          "something between you and the VM may be posing as it; try another network, or "
          "cloud.iap");
    if (result.returncode.value_or(kSshFailed) != kSshFailed)
      return {fmt::format("the guard has not reported on {}", host.name()),
              "the image must run start-up scripts, and have curl"};
    return {fmt::format("cannot reach {}: {}", host.name(), result.last_error_line()),
            order_.iap
                ? "IAP needs roles/iap.tunnelResourceAccessor, and a firewall rule for port 22"
                : "the firewall must let you reach port 22; or set cloud.iap or cloud.os_login"};
  }

  void judge_guards() const {
    const auto unable = std::find_if(reports_.begin(), reports_.end(),
                                     [](const auto& report) { return !report->inability.empty(); });
    if (unable == reports_.end()) return;
    const auto cause =
        fmt::format("the guard could not delete {}: {}", lease_.name, (*unable)->inability);
    if (ready_.is_limited) return log_warning(cause + "; Compute Engine's own limit still holds");
    throw Error(cause + ", so nothing would keep the lifetime",
                "give the VM's service account (cloud.service_account) the permission "
                "tpu.nodes.delete, as in roles/tpu.editor (on Compute Engine, "
                "roles/compute.instanceAdmin.v1), and a network path to Google's APIs");
  }

  Rental& rental_;
  Lease& lease_;
  const Order& order_;
  std::string user_;
  Observation ready_;
  Interrupts& interrupts_;
  std::vector<std::optional<GuardReport>> reports_;
  Logins logins_;
  bool trusts_first_use_ = false;
};

std::string register_with_os_login(Rental& rental, const Order& order, const fs::path& public_key,
                                   Interrupts& interrupts) {
  const double longest_s =
      static_cast<double>(order.zones.size()) * (order.wait_s + order.patience_s) +
      order.lifetime_s;
  const auto reply = rental.gcloud.call(
      {"compute", "os-login", "ssh-keys", "add", "--key-file=" + public_key.string(),
       fmt::format("--ttl={:.0f}s", longest_s)},
      interrupts.limits());
  if (!reply.ok()) throw reply.error("register the key with OS Login");
  std::string user;
  for (const auto& account : list_at(reply.json, "/loginProfile/posixAccounts")) {
    if (user.empty() || member(account, "primary") == true) user = text_at(account, "/username");
  }
  if (is_plain(user)) return user;
  throw Error("OS Login gave no user name",
              "`gcloud compute os-login describe-profile` shows yours");
}

}  // namespace

std::string make_login(Rental& rental, const Order& order, const Preflight& project,
                       Interrupts& interrupts) {
  const auto key = rental.folder / kKeyFile;
  const auto public_key = fs::path(key).concat(".pub");
  if (!fs::exists(public_key)) {
    fs::remove(key);
    const auto made =
        run_command({{"ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", kOwnUser, "-f", key}});
    if (!made.succeeded())
      throw Error("ssh-keygen failed: " + made.last_error_line(), "check the OpenSSH client");
  }
  if (project.os_login) return register_with_os_login(rental, order, public_key, interrupts);
  write_file(rental.folder / kSshKeysFile,
             fmt::format("{}:{}", kOwnUser, trim(read_file(public_key))));
  return kOwnUser;
}

Logins reach(Rental& rental, const Order& order, const Preflight& project, const std::string& user,
             Observation ready, Interrupts& interrupts) {
  auto& lease = rental.ledger.leases.back();
  lease.ends_at =
      std::min(lease.ends_at, lease.paid_from.value_or(unix_time_s()) + lease.lifetime_s);
  allow_most_open_files();
  auto logins =
      Approach(rental, order, user, std::move(ready), interrupts).run(project.host_keys_hidden);
  rental.save();
  return logins;
}

std::vector<Host> hosts_of(const Ledger& ledger) {
  std::vector<Host> hosts;
  const auto stored = read_json_object_if_any(private_folder(ledger.id) / kHostsFile);
  for (const auto& host : member(stored, "hosts"))
    hosts.push_back({host.at("destination"), host.at("ssh_arguments"), host.at("internal_address"),
                     host.at("label")});
  if (ledger.is_gone() && !ledger.is_borrowed)
    throw Error("this rental has ended", "`tpu-run cloud up` rents another");
  if (!hosts.empty() && hosts.front().label.starts_with(ledger.leases.back().name + '-'))
    return hosts;
  throw Error("this rental is not ready, or its key is on another machine",
              fmt::format("wait for it, or end it with `{}`", down_command(ledger)));
}

}  // namespace tpu_run::cloud
