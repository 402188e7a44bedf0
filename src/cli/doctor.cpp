#include "tpu_run/cli/output.hpp"
#include "tpu_run/cli/shared_options.hpp"
#include "tpu_run/cloud/preflight.hpp"
#include "tpu_run/config/keys.hpp"
#include "tpu_run/launch/readiness.hpp"

namespace tpu_run::cli {
namespace {

/// Nothing for a config without a `cloud` section.
std::vector<Finding> examine_cloud(const Arguments& arguments) {
  try {
    auto settings = config_sources(arguments).fresh_settings();
    if (member(settings.values(), "cloud").is_null()) return {};
    settings.add({{"platform", "tpu"}, {"worker", "jax"}, {"params", nullptr}});
    const cloud::Order order{Config(settings)};
    cloud::Gcloud gcloud(order.project);
    return cloud::examine_project(gcloud, order).findings;
  } catch (const Error& error) {
    return {{Finding::Level::problem, "config", error.what(), error.hint()}};
  }
}

int run(const Arguments& arguments) {
  const auto platform = arguments.get("--platform");
  auto findings = examine_machine(
      platform ? checked_value(*find_key("platform"), *platform).get<std::string>() : "",
      arguments.get("--python").value_or("python3"));
  for (auto& finding : examine_cloud(arguments)) findings.push_back(std::move(finding));
  bool ready = true;
  auto checks = Json::array();
  std::vector<Strings> rows;
  for (const auto& finding : findings) {
    ready = ready && finding.level != Finding::Level::problem;
    checks.push_back({{"name", finding.name},
                      {"status", to_string(finding.level)},
                      {"detail", finding.detail},
                      {"hint", finding.hint}});
    rows.push_back({to_string(finding.level), finding.name, finding.detail});
    if (!finding.hint.empty()) rows.push_back({"", "", "hint: " + finding.hint});
  }
  arguments.json() ? print_json({{"ready", ready}, {"checks", checks}}) : print_table(rows);
  return ready ? kExitYes : kExitNo;
}

}  // namespace

Command doctor_command() {
  return {"doctor",
          "Show this machine's Python, frameworks and chips, and whether the config's cloud "
          "project is ready",
          config_options({{"--platform", "cpu|gpu|tpu", "fail unless the machine is ready for it"},
                          {"--python", "PROGRAM", "the Python to look at; python3 by default"}}),
          {"tpu-run doctor", "tpu-run doctor --platform tpu --python .venv/bin/python"},
          run};
}

}  // namespace tpu_run::cli
