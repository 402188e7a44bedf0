#include "tpu_run/launch/launch.hpp"

#include <csignal>

#include "tpu_run/launch/run_folder.hpp"
#include "tpu_run/launch/verdict.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run {

std::optional<Plan> plan_next(const Plan& last, const LaunchRequest& request,
                              const Outcome& outcome, std::int64_t retry) {
  log_warning(fmt::format("attempt {} {}: {}", outcome.run.attempt, to_string(outcome.run.status),
                          outcome.run.reason));
  try {
    auto next = plan_retry(last, request);
    log_info(fmt::format("retry {} of {}", retry, last.config.retries));
    return next;
  } catch (const std::exception& exception) {
    log_warning(fmt::format("there is no retry: {}", as_error(exception).what()));
    return std::nullopt;
  }
}

Outcome launch(Plan plan, const LaunchRequest& request,
               const std::function<void(const Plan&)>& opened) {
  auto signals = SignalInbox::for_stop_requests();
  std::optional<NewFolder> folder;
  if (!plan.resumption) folder.emplace(plan);
  const auto lock = lock_run(plan);
  if (folder) folder->own_contents(plan.root);
  const auto announce = [&] {
    if (folder) folder->keep();
    opened(plan);
  };
  auto outcome = run_attempt(plan, lock, signals, announce);
  for (std::int64_t retry = 1;
       retry <= plan.config.retries && !outcome.signal && is_worth_retrying(outcome.run); ++retry) {
    auto next = plan_next(plan, request, outcome, retry);
    if (const auto signal = signals.take(); signal != SIGTSTP) outcome.signal = signal;
    if (!next || outcome.signal) break;
    plan = std::move(*next);
    try {
      outcome = run_attempt(plan, lock, signals, announce);
    } catch (const std::exception& exception) {
      throw LateError(as_error(exception));
    }
  }
  return outcome;
}

}  // namespace tpu_run
