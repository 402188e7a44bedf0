#pragma once

#include "tpu_run/remote/remote.hpp"
#include "tpu_run/remote/wire/messages.hpp"

namespace tpu_run {

/// Where a run has gone. The dossier holds only a marker that points to this: ssh's arguments can
/// name programs to run, so they are never taken from a folder that may be a stranger's.
struct Whereabouts {
  Placement placement;
  /// With the index of the first host.
  TicketName name;
  /// Those that the config named when it was sent.
  Strings variables;

  [[nodiscard]] bool is_slice() const { return placement.hosts.size() != 1; }
  [[nodiscard]] std::string host_name(std::size_t index) const;
};

/// Durable on return, so before any host hears of the run.
void mark_away(const fs::path& root, const Whereabouts& whereabouts);
/// Throws StillAway if it was another user or machine that sent the run off.
Whereabouts read_whereabouts(const fs::path& root);
/// That of the job which the folder was sent off with; empty in a copy that was fetched.
std::string ticket_of(const fs::path& root);
/// After the last of the evidence is durable.
void mark_home(const fs::path& root);
/// Lets last_placement() find the hosts of the attempt that has just been sealed.
void remember_placement(const fs::path& root, const Whereabouts& whereabouts);

/// The variables whose values a config can have us send.
Strings variables_named_in(const Json& config);
/// A resume goes by the config that came back. Throws Error if that asks for more than was sent.
void require_config_as_sent(const fs::path& root);

/// What the process that mirrors the run tells `status`; empty while it reaches every host.
void note_unreachable(const fs::path& root, const std::string& why);
std::string why_unreachable(const fs::path& root);

}  // namespace tpu_run
