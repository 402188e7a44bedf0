#include "tpu_run/cli/command.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/config/keys.hpp"
#include "tpu_run/config/schema.hpp"
#include "tpu_run/config/settings.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/starter/script.hpp"
#include "tpu_run/starter/starter.hpp"

namespace tpu_run::cli {
namespace {

std::optional<fs::path> choose_script(const Arguments& arguments) {
  const auto named = arguments.get("SCRIPT");
  const auto script = named ? fs::path(*named) : starter::find_script();
  if (!script && !arguments.trailing) return std::nullopt;
  if (!script || script->extension() != ".py") {
    throw Error(named ? *named + " is not a Python script" : "there is no Python script here",
                R"(run `tpu-run init` alone, then put any program in the config's "command")");
  }
  const auto path = fs::absolute(*script).lexically_normal();
  if (!is_below(path, fs::current_path())) {
    throw Error(script->string() + " is outside this folder",
                "run `tpu-run init` in the project's folder, where the job will run");
  }
  return path.lexically_relative(fs::current_path());
}

int run(const Arguments& arguments) {
  const bool dry_run = arguments.has("--dry-run");
  if (!dry_run && !arguments.has("--force") && fs::exists(fs::symlink_status(kDefaultConfigFile))) {
    throw Error(fmt::format("{} exists already", kDefaultConfigFile),
                "--dry-run shows what init would write, and --force replaces the file");
  }
  const starter::Request request{
      checked_value(*find_key("platform"), arguments.get("--platform").value_or("cpu")),
      choose_script(arguments), arguments.trailing.value_or(Strings{})};
  const auto draft = starter::draft_config(request);
  if (!dry_run) {
    AtomicFiles files(".");
    files.add(kSchemaFile, pretty_json(config_schema()));
    files.add(kDefaultConfigFile, draft.text());
    files.commit();
  }
  if (arguments.json()) {
    print_json({{"written", dry_run ? Strings{} : Strings{kDefaultConfigFile, kSchemaFile}},
                {"config", draft.values()},
                {"warnings", draft.warnings()}});
  } else {
    print(draft.text());
  }
  for (const auto& warning : draft.warnings()) log_warning(warning);
  log_info(dry_run
               ? "this was a dry run: nothing was written"
               : fmt::format("wrote {} for {}, and {} for your editor; next: tpu-run launch",
                             kDefaultConfigFile,
                             request.script.value_or("the built-in job").string(), kSchemaFile));
  return kExitYes;
}

}  // namespace

Command init_command() {
  return {"init",
          "Write a first tpu-run.json for the script in this folder",
          {{"SCRIPT", "FILE", "the training script; found by its name by default"},
           {"--platform", "cpu|gpu|tpu", "the config's platform; cpu by default"},
           {"--force", "", "replace a tpu-run.json that exists"},
           {"--dry-run", "", "print the config, and write nothing"}},
          {"tpu-run init", "tpu-run init scripts/finetune.py -- --data data/train.npz"},
          run,
          "the script's own arguments"};
}

}  // namespace tpu_run::cli
