#include "tpu_run/rehearse/compare.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/cli/shared_options.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run::cli {
namespace {

void print_comparison(const Json& result) {
  std::vector<Strings> rows;
  for (const auto& [label, key] : {std::pair{"", "run_dir"},
                                   {"status", "status"},
                                   {"platform", "platform"},
                                   {"saved at step", "step"},
                                   {"last loss", "last_loss"},
                                   {"held-out error", "held_out_mse"},
                                   {"examples/s, updates", "update_examples_per_s"},
                                   {"examples/s, whole job", "job_examples_per_s"},
                                   {"compile, s", "compile_warmup_s"},
                                   {"wall time, s", "wall_s"}}) {
    if (!result["a"][key].is_null() || !result["b"][key].is_null())
      rows.push_back({label, cell(result["a"][key]), cell(result["b"][key])});
  }
  print_table(rows);
  print("\n");
  const auto& curves = result["curves"];
  const auto changes = [&](const char* key) {
    return result[key].empty() ? "the same" : list_briefly(result[key].get<Strings>(), 8);
  };
  rows = {{"curves", curves["common_steps"] == 0 ? "no step in common"
                     : curves["first_step"].is_null()
                         ? fmt::format("together over {} steps", cell(curves["common_steps"]))
                         : fmt::format("they part at step {}", cell(curves["first_step"]))},
          {"source", result["same_source"] == true ? "the same" : "different"},
          {"config", changes("config_changes")},
          {"environment", changes("environment_changes")}};
  if (!result["compared"].is_null()) rows.push_back({"compared", cell(result["compared"])});
  if (result["largest_difference"] > 0)
    rows.push_back({"largest difference", cell(result["largest_difference"])});
  if (!member(result, "unread").empty())
    rows.push_back({"not opened", list_briefly(result["unread"].get<Strings>())});
  print_table(rows);
  print_line((result["equal"] == true ? "EQUAL: " : "DIFFERENT: ") + cell(result["message"]));
}

int run(const Arguments& arguments) {
  const auto tolerance = tolerance_of(arguments);
  const auto result =
      compare_runs(arguments.all("A").front(), arguments.all("B").front(), tolerance);
  arguments.json() ? print_json(result) : print_comparison(result);
  if (result["equal"] == true) return kExitYes;
  const auto differs = [&](const char* key) { return result["a"][key] != result["b"][key]; };
  if (tolerance.exact() && !differs("step") && (differs("platform") || differs("worker"))) {
    log_hint(
        "backends and workers round differently; state what you accept, as with --rtol 1e-5 --atol "
        "1e-5");
  }
  return kExitNo;
}

}  // namespace

Command compare_command() {
  return {"compare",
          "Set two runs side by side",
          tolerance_options({{"A", "FOLDER", "a run", false, true},
                             {"B", "FOLDER", "the run to measure it against", false, true}}),
          {"tpu-run compare runs/resumed runs/whole",
           "tpu-run compare runs/tpu runs/cpu --rtol 1e-5 --atol 1e-5"},
          run};
}

}  // namespace tpu_run::cli
