#pragma once

#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "tpu_run/launch/attempt.hpp"
#include "tpu_run/launch/plan.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/remote/connection.hpp"
#include "tpu_run/remote/tenancy.hpp"

namespace tpu_run {

// Runs on other hosts. A run is "away" from before its hosts hear of it until all of its evidence
// is back and matches its manifest. These block the stop signals and read them, as launch() does:
// any other thread must have them blocked too.

/// Where a job runs.
struct Placement {
  /// One host, or a slice in the order of its ranks.
  std::vector<Host> hosts;
  /// In place of `hosts`: a slice of this many processes on this machine.
  std::size_t local_hosts = 0;
  /// Names at the top of the dossier that are the caller's. They may be there before the launch,
  /// are neither sent nor touched, and are left for the caller to seal in with add_evidence().
  Strings kept_here;
  /// Whether a later bare `launch --resume` is to go back to these hosts.
  bool lasting = true;
  std::optional<Tenancy> tenancy;

  [[nodiscard]] bool has_bucket() const { return tenancy && !tenancy->bucket.empty(); }
  [[nodiscard]] std::size_t size() const { return hosts.empty() ? local_hosts : hosts.size(); }
};

/// How the caller takes part while a run is away.
struct Watch {
  /// Asked several times a second, on the calling thread. Once true, the job saves and stops.
  std::function<bool()> should_stop;
  /// Asked likewise, and at once after the connection to a host is lost. Once true, we let go.
  std::function<bool(bool all_connected)> should_give_up;
  /// On the monotonic_s() clock: when to let go, whatever the state.
  double deadline = std::numeric_limits<double>::infinity();
  /// Called once an attempt has opened on every host.
  std::function<void(const Plan&)> opened;
  /// Whether the job's output and progress go to stderr.
  bool shows_output = true;
  /// Called once a slice's own dossier has opened an attempt, before any host starts it.
  std::function<void()> slice_opened;
};

/// We let go of a run that is still away: it may be running, and its mirror is not complete.
class StillAway : public LateError {
 public:
  StillAway(const Error& error, std::optional<int> signal) : LateError(error), signal(signal) {}
  /// The signal that made us, if one did.
  std::optional<int> signal;
};

/// Reads only, and reaches no host: the plan that launch_remote() would send.
Plan plan_remote(const LaunchRequest& request, const Placement& placement);

/// Throws Error, naming a host on which tpu-run cannot be started.
void require_reachable(const Placement& placement);

/// Sends the job, runs `setup`, starts it exactly once and mirrors it, through any loss of the
/// connection. Returns once the local dossier is sealed and matches its manifest; a new run whose
/// `setup` fails is sealed too, as `failed`. Throws Error while no job has started and the folder
/// is as it was, and StillAway or another LateError after that. It makes the `logins` that it
/// lacks.
Outcome launch_remote(const LaunchRequest& request, const Placement& placement, const Watch& watch,
                      Logins logins = {});

/// The same, or with no hosts an ordinary launch(), to which only `watch.opened` applies.
Outcome launch_anywhere(const LaunchRequest& request, const Placement& placement,
                        const Watch& watch);

/// Whether the run is away. Reaches no host.
bool is_away(const fs::path& root);

// For a run that is not away, these three return its outcome at once.

/// Mirrors the run until it is over. A signal only makes it let go. Throws StillAway.
Outcome follow_remote(const fs::path& root, const Watch& watch);
/// Has the job save and stop, and brings it home. Throws StillAway if a host cannot be reached.
Outcome stop_remote(const fs::path& root, const Watch& watch);
/// Brings the mirror up to date once; the outcome's status is `running` if the job is.
/// Throws StillAway if a host cannot be reached.
Outcome fetch_remote(const fs::path& root, const Watch& watch);

/// For hosts that are gone for good: seals what was mirrored, as `crashed`, so that it can resume.
void abandon_remote(const fs::path& root);

/// The hosts on which this user last ran this very attempt; none if it ran here.
Placement last_placement(const fs::path& root);

}  // namespace tpu_run
