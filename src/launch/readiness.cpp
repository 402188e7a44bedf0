#include "tpu_run/launch/readiness.hpp"

#include <unistd.h>

#include <algorithm>

#include "tpu_run/launch/python.hpp"
#include "tpu_run/os/machine.hpp"

namespace tpu_run {
namespace {

using Level = Finding::Level;

Level level_if_needed(bool needed) { return needed ? Level::problem : Level::note; }

void examine_python(std::vector<Finding>& findings, const std::string& platform,
                    const std::string& name) {
  const auto variables = own_variables();
  const auto python = describe_python({name, variables});
  const bool needed = platform == "gpu" || platform == "tpu";
  if (python.empty()) {
    findings.push_back({level_if_needed(needed), "python", name + " cannot be run",
                        "only the native worker runs without Python; name another with --python"});
    return;
  }
  findings.push_back({Level::ok, "python",
                      fmt::format("{} at {}", json_text(python["python"]),
                                  find_program(name, variables).value_or(name).string())});
  const auto& packages = python["packages"];
  Strings found;
  for (const auto* package : {"jax", "libtpu", "flax", "optax", "orbax-checkpoint", "torch",
                              "torch-xla", "torch-tpu", "transformers", "keras", "tensorflow"}) {
    if (packages.contains(package))
      found.push_back(fmt::format("{} {}", package, json_text(packages[package])));
  }
  if (found.empty()) {
    findings.push_back(
        {level_if_needed(needed), "frameworks", "none",
         fmt::format("{} -m pip install 'jax{}'", name, platform == "tpu" ? "[tpu]" : "")});
    return;
  }
  findings.push_back({Level::ok, "frameworks", join(found, ", ")});
  if (platform == "tpu" && !packages.contains("libtpu") && !packages.contains("libtpu-nightly")) {
    findings.push_back({Level::problem, "libtpu",
                        "not installed, so no framework can reach the TPU",
                        fmt::format("{} -m pip install 'jax[tpu]'", name)});
  }
}

void examine_chips(std::vector<Finding>& findings, const std::string& kind,
                   const std::string& platform) {
  const auto chips = list_chips();
  const auto first = std::find_if(chips.begin(), chips.end(),
                                  [&](const Chip& chip) { return chip.platform == kind; });
  const auto busy = why_devices_are_busy(kind);
  if (first == chips.end()) {
    findings.push_back({level_if_needed(platform == kind), kind, "no chip",
                        platform == kind
                            ? "rehearse here with --platform cpu, and run on a machine that has one"
                            : ""});
  } else {
    findings.push_back(
        {Level::ok, kind, fmt::format("{} chip(s), {}", count_chips(chips, kind), first->model)});
  }
  if (busy) {
    // A GPU can be shared; a TPU cannot.
    findings.push_back({level_if_needed(kind == "tpu" && platform != "cpu" && platform != "gpu"),
                        kind + " in use", *busy,
                        "end that process, or have the file's owner remove it"});
  } else if (first != chips.end()) {
    findings.push_back({Level::ok, kind + " in use",
                        ::geteuid() == 0
                            ? "by no process"
                            : "by none of your processes; only root sees other users'"});
  }
}

}  // namespace

std::string to_string(Level level) {
  return level == Level::ok ? "ok" : level == Level::note ? "note" : "problem";
}

std::vector<Finding> examine_machine(const std::string& platform, const std::string& python) {
  const auto machine = describe_machine();
  std::vector<Finding> findings{{Level::ok, "machine",
                                 fmt::format("{}, {} core(s)", json_text(machine["os"]["name"]),
                                             json_text(machine["cpu"]["cores"]))}};
  examine_python(findings, platform, python);
  for (const auto* kind : {"tpu", "gpu"}) examine_chips(findings, kind, platform);
  const auto free = fs::space(".").available;
  if (::access(".", W_OK) != 0 || free < 1'000'000) {
    findings.push_back({Level::problem, "disk", "this folder is read-only or full",
                        "work in another, or give launch a --run-dir"});
  } else {
    findings.push_back({Level::ok, "disk", human_bytes(free) + " free here"});
  }
  return findings;
}

}  // namespace tpu_run
