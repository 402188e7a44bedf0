#include "tpu_run/launch/launch.hpp"

#include <csignal>

#include "tpu_run/launch/verdict.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run {
namespace {

/// A new run's folder, which is taken back unless keep() is called.
class NewFolder {
 public:
  explicit NewFolder(Plan& plan) {
    const auto proposal = plan.root;
    for (auto above = fs::absolute(proposal).lexically_normal(); !fs::exists(above);
         above = above.parent_path()) {
      made_.push_back(above);
    }
    std::error_code error;
    for (int number = 2;
         !fs::create_directories(plan.root, error) && !error && plan.root_is_generated; ++number) {
      plan.root = fmt::format("{}-{}", proposal.string(), number);
      made_ = {plan.root};
    }
    if (error) {
      take_back();
      throw os_error("create", plan.root, error.value());
    }
    for (const auto& folder : made_) sync_path(folder.parent_path());
  }
  NewFolder(const NewFolder&) = delete;
  NewFolder& operator=(const NewFolder&) = delete;
  ~NewFolder() { take_back(); }

  /// It is empty and locked, so all that appears in it from now on is ours.
  void own_contents(const fs::path& root) { owned_ = root; }
  void keep() {
    owned_.clear();
    made_.clear();
  }

 private:
  void take_back() const {
    std::error_code ignored;
    for (const auto& name : list_names(owned_)) fs::remove_all(owned_ / name, ignored);
    for (const auto& folder : made_) fs::remove(folder, ignored);
  }

  std::vector<fs::path> made_;
  fs::path owned_;
};

Lock lock_run(const Plan& plan) {
  auto lock = Lock::acquire(plan.root / kLockFile);
  if (!lock) refuse_busy(plan.root);
  // The plan was made without the lock, so another launcher may have come and gone.
  if (plan.resumption) {
    if (Dossier(plan.root).stored_run().attempt != plan.resumption->previous.attempt)
      refuse_busy(plan.root);
  } else {
    require_unused(plan.root);
  }
  return std::move(*lock);
}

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

}  // namespace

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
