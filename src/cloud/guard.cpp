#include "tpu_run/cloud/guard.hpp"

#include <re2/re2.h>

#include "tpu_run/workers/embedded.hpp"

namespace tpu_run::cloud {

// By lease, so that an image made from an earlier VM brings no deadline with it.
std::string guard_folder(const Lease& lease) { return "/var/lib/tpu-run-guard/" + lease.name; }

std::string guard_script(const Ledger& ledger, const Lease& lease) {
  const auto target = route_named(ledger.route).guard_target(ledger, lease);
  const Variables settings{
      {"folder", guard_folder(lease)},
      {"api", target.api},
      {"target", fmt::format("{}/{}{}", target.collection, lease.name, target.query)},
      {"probe", fmt::format("{}/{}-probe", target.collection, lease.name)},
      {"lifetime_s", fmt::format("{:.0f}", lease.lifetime_s)},
      // It counts from the boot, and we count from when every host is ready.
      {"reach_s", fmt::format("{:.0f}", 3 * ledger.patience_s)}};
  std::string script(embedded_files().at("guard.sh"));
  for (const auto& [name, value] : settings)
    script.insert(script.find('\n') + 1, fmt::format("{}={}\n", name, shell_quote(value)));
  return script;
}

Strings guard_query(const Lease& lease) {
  return {"sh", "-c",
          R"sh(cd "$1" && : >>inbox/reached && echo "guard $(cat status) $(date +%s)")sh", "sh",
          guard_folder(lease)};
}

Strings guard_release(const Lease& lease, double after_s) {
  return {
      "sh",
      "-c",
      R"sh(cd "$1/inbox" && { [ -s job ] || echo none >job; } && echo $(($(date +%s) + $2)) >"done-$(cat job)")sh",
      "sh",
      guard_folder(lease),
      fmt::format("{:.0f}", after_s)};
}

std::optional<GuardReport> read_guard_report(const std::string& output) {
  static const RE2 kReport(R"(guard (\d{3}) (\d+) (\d+))");
  std::string status;
  double deadline = 0;
  double now = 0;
  if (!RE2::PartialMatch(output, kReport, &status, &deadline, &now)) return std::nullopt;
  return GuardReport{status == "404"   ? ""
                     : status == "000" ? "it got no token, or no answer from the API"
                                       : fmt::format("the API answered it with HTTP {}", status),
                     deadline - now - 1};
}

}  // namespace tpu_run::cloud
