#include "tpu_run/launch/run_folder.hpp"

#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run {

NewFolder::NewFolder(Plan& plan) : not_ours_(plan.not_ours) {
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

void NewFolder::take_back() const {
  std::error_code ignored;
  for (const auto& name : list_names(owned_)) {
    if (!contains(not_ours_, name)) fs::remove_all(owned_ / name, ignored);
  }
  for (const auto& folder : made_) fs::remove(folder, ignored);
}

Lock lock_run(const Plan& plan) {
  auto lock = Lock::acquire(plan.root / kLockFile);
  if (!lock || stamp_of(plan.root / kAwayFile)) refuse_busy(plan.root);
  // The plan was made without the lock, so another launcher may have come and gone.
  if (plan.resumption) {
    if (Dossier(plan.root).stored_run().attempt != plan.resumption->previous.attempt)
      refuse_busy(plan.root);
  } else {
    require_unused(plan.root, plan.not_ours);
  }
  return std::move(*lock);
}

}  // namespace tpu_run
