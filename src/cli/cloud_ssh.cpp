#include "tpu_run/cli/command.hpp"
#include "tpu_run/cloud/access.hpp"
#include "tpu_run/cloud/guest.hpp"
#include "tpu_run/config/keys.hpp"

namespace tpu_run::cli {
namespace {

int run(const Arguments& arguments) {
  const auto hosts = cloud::hosts_of(cloud::find_rental(arguments.all("RUN").front()));
  const Key host{"--host",
                 Key::Type::integer,
                 "a host's place in the slice",
                 {},
                 {},
                 0,
                 static_cast<double>(hosts.size() - 1)};
  become_ssh(hosts[checked_value(host, arguments.get("--host").value_or("0")).get<std::size_t>()],
             arguments.trailing.value_or(Strings{}));
}

}  // namespace

Command cloud_ssh_command() {
  return {"cloud ssh",
          "Open a shell, run a command or make a tunnel on a rented host",
          {{"RUN", "FOLDER", "the rental's dossier, or its id", false, true},
           {"--host", "N", "which host of a slice; 0 by default"}},
          {"tpu-run cloud ssh runs/tpu", "tpu-run cloud ssh runs/tpu --host 1 -- uptime",
           "tpu-run cloud ssh runs/tpu -- -N -L 6006:localhost:6006"},
          run,
          "ssh's own arguments"};
}

}  // namespace tpu_run::cli
