#include "tpu_run/cli/cloud_output.hpp"
#include "tpu_run/cli/command.hpp"

namespace tpu_run::cli {
namespace {

int run(const Arguments& arguments) {
  return report_settlement(cloud::take_down(arguments.all("RUN").front()), arguments.json());
}

}  // namespace

Command cloud_down_command() {
  return {
      "cloud down",
      "Save what can be saved, delete a rental and prove it; from any state",
      {{"RUN", "FOLDER", "the rental's dossier, its id, or the run's gs:// address", false, true}},
      {"tpu-run cloud down runs/tpu"},
      run};
}

}  // namespace tpu_run::cli
