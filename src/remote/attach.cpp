#include <csignal>

#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/remote/homecoming.hpp"
#include "tpu_run/remote/remote.hpp"

namespace tpu_run {
namespace {

using Purpose = Coordinator::Purpose;

constexpr double kLookAgainS = 0.05;
constexpr double kLetGoPatienceS = 20;

Outcome attend(const fs::path& root, Purpose purpose, const Watch& watch, SignalInbox& signals) {
  const auto whereabouts = read_whereabouts(root);
  const auto result = Coordinator(root, whereabouts, purpose, watch, signals).run();
  if (result.still_running) {
    auto outcome = outcome_in(root);
    outcome.run.status = Status::running;
    return outcome;
  }
  const bool was_a_resume = Dossier(root).stored_run().status != Status::running;
  if (result.refusal && was_a_resume)
    log_warning(fmt::format("the resume did not start: {}", result.refusal->what()));
  bring_home(root, result.opened || !was_a_resume ? std::optional(whereabouts) : std::nullopt,
             result);
  return outcome_in(root);
}

/// Only one process mirrors a run. While another does, we wait, or take its word.
Outcome attach(const fs::path& root, Purpose purpose, const Watch& watch) {
  if (!is_away(root)) return outcome_in(root);
  auto signals = SignalInbox::for_stop_requests();
  std::string stopped_ticket;
  while (is_away(root)) {
    if (const auto lock = Lock::acquire(root / kLockFile)) {
      if (is_away(root)) return attend(root, purpose, watch, signals);
    } else if (purpose == Purpose::fetch) {
      if (const auto why = why_unreachable(root); !why.empty())
        throw StillAway({why, "the launcher keeps trying"}, std::nullopt);
      auto outcome = outcome_in(root);
      if (is_away(root)) outcome.run.status = Status::running;
      return outcome;
    } else if (purpose == Purpose::stop || (watch.should_stop && watch.should_stop())) {
      try {
        const auto whereabouts = read_whereabouts(root);
        if (std::exchange(stopped_ticket, whereabouts.name.ticket) != whereabouts.name.ticket)
          Coordinator(root, whereabouts, Purpose::stop_only,
                      {.deadline = watch.deadline, .shows_output = false}, signals)
              .run();
      } catch (const StillAway&) {
        if (is_away(root)) throw;
      }
    }
    wait_readable({signals.fd()}, kLookAgainS);
    if (const auto signal = signals.take(); signal || monotonic_s() >= watch.deadline)
      throw StillAway({"the run is left to itself", "`tpu-run status` shows where it stands"},
                      signal);
  }
  return outcome_in(root);
}

}  // namespace

Outcome follow_remote(const fs::path& root, const Watch& watch) {
  return attach(root, Purpose::follow, watch);
}

Outcome stop_remote(const fs::path& root, const Watch& watch) {
  return attach(root, Purpose::stop, watch);
}

Outcome fetch_remote(const fs::path& root, const Watch& watch) {
  return attach(root, Purpose::fetch, watch);
}

void abandon_remote(const fs::path& root) {
  // A launcher that still waits for the host, perhaps in the background, lets go on a hang-up.
  if (const auto owner = probe_lock(root / kLockFile).owner.value_or(0); owner > 0)
    ::kill(owner, SIGHUP);
  std::optional<Lock> lock;
  if (!wait_until([&] { return (lock = Lock::acquire(root / kLockFile)).has_value(); },
                  kLetGoPatienceS)) {
    throw Error(fmt::format("another tpu-run is still waiting for {}", root.string()),
                "try again once it has ended");
  }
  bring_home(root, std::nullopt, {});
}

}  // namespace tpu_run
