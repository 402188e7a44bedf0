#include "tpu_run/cli/output.hpp"
#include "tpu_run/cli/shared_options.hpp"
#include "tpu_run/config/keys.hpp"
#include "tpu_run/launch/readiness.hpp"

namespace tpu_run::cli {
namespace {

int run(const Arguments& arguments) {
  const auto platform = arguments.get("--platform");
  const auto findings = examine_machine(
      platform ? checked_value(*find_key("platform"), *platform).get<std::string>() : "",
      arguments.get("--python").value_or("python3"));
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
          "Show this machine's Python, frameworks and chips, and who holds them",
          {{"--platform", "cpu|gpu|tpu", "fail unless the machine is ready for it"},
           {"--python", "PROGRAM", "the Python to look at; python3 by default"}},
          {"tpu-run doctor", "tpu-run doctor --platform tpu --python .venv/bin/python"},
          run};
}

}  // namespace tpu_run::cli
