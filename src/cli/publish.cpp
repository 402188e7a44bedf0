#include "tpu_run/report/publish/publish.hpp"

#include "tpu_run/cli/command.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run::cli {
namespace {

int run(const Arguments& arguments) {
  const Dossier dossier(arguments.all("RUN").front());
  const auto to =
      arguments.get("--output").value_or("published" / fs::canonical(dossier.root()).filename());
  if (to.empty()) throw Error("-o is empty", "name a folder, or leave the flag out");
  const auto published =
      report::publish(dossier, {to, arguments.all("--hide"), arguments.all("--show"),
                                arguments.all("--keep"), arguments.all("--drop")});
  const auto& verification = published.verification;
  if (arguments.json()) {
    Json document = published.publication;
    document.update({{"run_dir", to}, {"id", verification.id}, {"weakened", published.weakened}});
    print_json(document);
    return kExitYes;
  }
  for (const auto& line : published.publication.describe()) print_line(line);
  for (const auto& name : published.weakened)
    print_line(fmt::format("now pending: {}; {}", name, verification.claim(name).evidence));
  print_line(fmt::format("wrote {}, which verifies with the id {}", to, verification.id));
  log_hint("read its logs and code before you share it; --hide masks what only you would know");
  return kExitYes;
}

}  // namespace

Command publish_command() {
  return {"publish",
          "Copy a dossier without its weights, project names or addresses",
          {{"RUN", "FOLDER", "the dossier, which is not changed", false, true},
           {"-o,--output", "FOLDER", "the copy; published/NAME by default. Nothing is uploaded"},
           {"--hide", "TEXT", "mask this as well", true},
           {"--show", "TEXT", "leave this name or address as it is", true},
           {"--keep", "GLOB", "publish these weights or outputs too", true},
           {"--drop", "GLOB", "leave these files out too", true}},
          {"tpu-run publish runs/first",
           "tpu-run publish runs/first -o public --hide acme --keep 'outputs/*.png'"},
          run};
}

}  // namespace tpu_run::cli
