#include "tpu_run/launch/launch.hpp"
#include "tpu_run/launch/run_folder.hpp"
#include "tpu_run/launch/source/freeze.hpp"
#include "tpu_run/launch/verdict.hpp"
#include "tpu_run/os/parallel.hpp"
#include "tpu_run/os/processes.hpp"
#include "tpu_run/os/sha256.hpp"
#include "tpu_run/remote/homecoming.hpp"
#include "tpu_run/remote/remote.hpp"
#include "tpu_run/remote/slice/jobs.hpp"

namespace tpu_run {
namespace {

LaunchRequest request_for(LaunchRequest request, const Placement& placement) {
  request.runs_elsewhere = !placement.hosts.empty();
  request.not_ours = placement.kept_here;
  request.host_fetches_weights = placement.has_bucket();
  if (placement.size() == 0 || !request.run_dir || !never_started(*request.run_dir)) return request;
  // There is nothing to resume and nothing to lose, so the run begins again.
  if (request.resume && !request.sources.file)
    request.sources.file = *request.run_dir / kConfigFile;
  request.resume = false;
  request.allow_change.clear();
  request.not_ours = list_names(*request.run_dir);
  return request;
}

/// A slice of this machine whose launcher was killed has no record yet of what its hosts saved.
void seal_if_left_open(const fs::path& root) {
  if (!is_dossier(root) || is_away(root) || !read_slice(root)) return;
  if (const auto lock = Lock::acquire(root / kLockFile)) seal_slice(root, {});
}

/// A resume no longer knows which file it was started from.
bool is_config(const fs::path& path, const Plan& plan, const LaunchRequest& request) {
  if (path == fs::proximate(request.sources.file.value_or(kDefaultConfigFile))) return true;
  if (!plan.resumption) return false;
  try {
    Settings().add_file(path);
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Masking would change the job. Its config travels by itself, secrets and all.
void require_no_secret(const Plan& plan, const LaunchRequest& request) {
  for (const auto& path : files_with_secrets(plan.source, plan.secrets)) {
    if (is_config(path, plan, request)) continue;
    throw Error(fmt::format("{} holds a secret, and a host would run it with that masked", path),
                R"(have it read a variable listed under "secrets", or leave it out of "source"; )"
                "if the value is no secret, unset the variable that holds it");
  }
}

/// Logging in takes about as long as reading a large source, so the two overlap.
Logins connect_early(const Placement& placement, Logins logins) {
  if (logins.empty() && placement.hosts.size() == 1)
    logins.push_back(std::make_unique<Connection>(placement.hosts.front(), Prompts::never));
  return logins;
}

class RemoteLaunch {
 public:
  RemoteLaunch(const LaunchRequest& request, const Placement& placement, const Watch& watch,
               Logins logins)
      : request_(request_for(request, placement)),
        placement_(placement),
        watch_(watch),
        logins_(connect_early(placement, std::move(logins))),
        plan_(plan_remote(request, placement)),
        parcel_(pack()),
        signals_(SignalInbox::for_stop_requests()) {
    const bool begins_again =
        std::exchange(plan_.not_ours, placement.kept_here) != placement.kept_here;
    if (!plan_.resumption) folder_.emplace(plan_);
    if (begins_again) clear_folder();
    lock_ = lock_run(plan_);
    if (folder_) folder_->own_contents(plan_.root);
  }

  Outcome run() {
    auto outcome = run_attempt();
    // A single host retries by itself, and needs no one to watch it.
    const auto retries = placement_.hosts.size() == 1 ? 0 : plan_.config.retries;
    for (std::int64_t retry = 1;
         retry <= retries && !outcome.signal && is_worth_retrying(outcome.run); ++retry) {
      auto next = plan_next(plan_, request_, outcome, retry);
      if (!next || (watch_.should_stop && watch_.should_stop())) break;
      plan_ = std::move(*next);
      request_.allow_change.clear();
      parcel_.emplace(pack());
      outcome = run_attempt();
    }
    return outcome;
  }

 private:
  [[nodiscard]] Parcel pack() const {
    return {plan_, request_,
            placement_.hosts.empty() ? Parcel::Files::already_there : Parcel::Files::sent};
  }

  void clear_folder() const {
    const auto lock = Lock::acquire(plan_.root / kLockFile);
    if (!lock || !never_started(plan_.root)) refuse_busy(plan_.root);
    for (const auto& name : list_names(plan_.root)) {
      if (name != kLockFile && !contains(placement_.kept_here, name))
        fs::remove_all(plan_.root / name);
    }
  }

  Outcome run_attempt() {
    const auto& root = plan_.root;
    Whereabouts whereabouts{placement_,
                            {plan_.run_id, random_hex(6), 0, shared_base(plan_, placement_)},
                            variables_named_in(plan_.config.values)};
    const auto jobs = jobs_for(*parcel_, placement_);
    if (!plan_.resumption) write_placeholder(plan_);
    std::optional<TempFolder> tickets;
    if (placement_.hosts.empty()) {
      whereabouts.name.base = tickets.emplace("tpu-run-hosts").path();
    } else {
      mark_away(root, whereabouts);
    }
    Coordinator::Result result;
    try {
      result = Coordinator(root, whereabouts, Coordinator::Purpose::launch, watch_, signals_)
                   .run(&*parcel_, jobs, std::exchange(logins_, {}));
      has_changed_ =
          has_changed_ || result.opened || (folder_ && result.refusal_cause != kNeverStarted);
      if (has_changed_ && folder_) folder_->keep();
      if (result.opened || (has_changed_ && !plan_.resumption)) {
        bring_home(root, whereabouts, result);
        auto outcome = outcome_in(root);
        outcome.signal = result.signal;
        return outcome;
      }
    } catch (const std::exception& exception) {
      if (folder_) folder_->keep();
      if (dynamic_cast<const StillAway*>(&exception) != nullptr) throw;
      throw LateError(as_error(exception));
    }
    mark_home(root);
    const auto why = result.refusal.value_or(nonsense_from_other_end());
    if (has_changed_) throw LateError(why);
    throw Error(why);
  }

  LaunchRequest request_;
  const Placement& placement_;
  const Watch& watch_;
  Logins logins_;
  Plan plan_;
  std::optional<Parcel> parcel_;
  SignalInbox signals_;
  std::optional<NewFolder> folder_;
  std::optional<Lock> lock_;
  bool has_changed_ = false;
};

}  // namespace

Plan plan_remote(const LaunchRequest& request, const Placement& placement) {
  auto plan = plan_launch(request_for(request, placement));
  require_fitting_placement(plan, placement);
  if (placement.hosts.empty()) return plan;
  if (plan.resumption) require_config_as_sent(plan.root);
  if (plan.source_folder.empty()) require_no_secret(plan, request);
  return plan;
}

void require_reachable(const Placement& placement) {
  if (placement.hosts.size() > 1) allow_most_open_files();
  parallel_for(placement.hosts.size(), placement.hosts.size(), [&](std::size_t index) {
    const auto& host = placement.hosts[index];
    Connection connection(host, Prompts::never);
    try {
      try {
        connection.await_greeting();
      } catch (const ConnectionLost&) {
        throw connection.explain_loss().error;
      }
    } catch (const Error& error) {
      throw Error(fmt::format("{}: {}", host.name(), error.what()), error.hint());
    }
  });
}

Outcome launch_anywhere(const LaunchRequest& request, const Placement& placement,
                        const Watch& watch) {
  if (placement.size() > 0) return launch_remote(request, placement, watch);
  return launch(plan_remote(request, placement), request, [&](const Plan& plan) {
    if (watch.opened) watch.opened(plan);
  });
}

Outcome launch_remote(const LaunchRequest& request, const Placement& placement, const Watch& watch,
                      Logins logins) {
  if (request.resume && request.run_dir) seal_if_left_open(*request.run_dir);
  return RemoteLaunch(request, placement, watch, std::move(logins)).run();
}

}  // namespace tpu_run
