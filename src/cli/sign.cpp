#include "tpu_run/cli/command.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/dossier/evidence.hpp"

namespace tpu_run::cli {
namespace {

int run(const Arguments& arguments) {
  const Dossier dossier(arguments.all("RUN").front());
  const auto id = sign_dossier(dossier, arguments.all("--key").back());
  const std::string signature = dossier.root() / kSignatureFile;
  arguments.json() ? print_json({{"id", id}, {"signature", signature}})
                   : print_line(fmt::format("signed {} in {}", id, signature));
  return kExitYes;
}

}  // namespace

Command sign_command() {
  return {"sign",
          "Sign a dossier that verifies",
          {{"RUN", "FOLDER", "the dossier", false, true},
           {"--key", "PRIVATE.pem", "an Ed25519 key", false, true}},
          {"openssl genpkey -algorithm ed25519 -out private.pem",
           "tpu-run sign runs/first --key private.pem"},
          run};
}

}  // namespace tpu_run::cli
