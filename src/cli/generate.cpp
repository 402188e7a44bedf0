#include "tpu_run/cli/man_page.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/config/keys.hpp"
#include "tpu_run/config/schema.hpp"
#include "tpu_run/workers/embedded.hpp"

namespace tpu_run::cli {
namespace {

constexpr const char* kKinds = "module|schema|bash|zsh|man";
constexpr const char* kMeanings =
    "tpu_run.py, the config's JSON Schema, a shell's completions, or the man page";

std::string text_of(const std::string& kind) {
  if (kind == "schema") return pretty_json(config_schema());
  if (kind == "man") return man_page(all_commands());
  return std::string(embedded_files().at(kind == "module" ? "tpu_run.py" : "completion." + kind));
}

int run(const Arguments& arguments) {
  const auto kind = checked_value({"WHAT", Key::Type::choice, kMeanings, {}, split(kKinds, '|')},
                                  arguments.all("WHAT").front())
                        .get<std::string>();
  const auto text = text_of(kind);
  arguments.json() && kind != "schema" ? print_json({{"text", text}}) : print(text);
  return kExitYes;
}

}  // namespace

Command generate_command() {
  return {"generate",
          "Print the Python module, the config's schema, completions or the man page",
          {{"WHAT", kKinds, kMeanings, false, true}},
          {"tpu-run generate module > tpu_run.py", "tpu-run generate schema > tpu-run.schema.json",
           "source <(tpu-run generate bash)", "tpu-run generate man | man -l -"},
          run};
}

}  // namespace tpu_run::cli
