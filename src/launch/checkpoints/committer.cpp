#include "tpu_run/launch/checkpoints/committer.hpp"

#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/parallel.hpp"

namespace tpu_run {

Committer::Committer(Options options, const AppendLog& events, Console& console)
    : options_(std::move(options)),
      events_(events),
      console_(console),
      submitted_step_(options_.restored_step),
      committed_step_(options_.restored_step) {}

void Committer::submit_inline(InlineSave save) {
  submit(
      {{{.step = save.saved.step}}, std::move(save.event), save.saved.previous, save.is_landmark});
}

void Committer::submit_files(ReportedSave save) { submit({std::move(save), ""}); }

void Committer::submit(Waiting waiting) {
  const auto step = waiting.save.checkpoint.step;
  if (step < submitted_step_) {
    console_.warn(
        fmt::format("the checkpoint of step {} does not count: a later one came before it", step));
    return;
  }
  submitted_step_ = step;
  const std::lock_guard lock(mutex_);
  const auto count = waiting_.size();
  if (waiting.event.empty()) {
    // The path no longer holds what was reported of it before.
    unfinished_file_saves_ -= std::erase_if(waiting_, [&](const Waiting& earlier) {
      return earlier.save.checkpoint.path == waiting.save.checkpoint.path;
    });
    ++unfinished_file_saves_;
  } else if (count >= 2 && !waiting_[count - 2].event.empty() &&
             !waiting_[count - 1].event.empty() && !waiting_[count - 2].is_landmark) {
    waiting_.erase(waiting_.end() - 2);
  }
  waiting_.push_back(std::move(waiting));
  if (!thread_.joinable()) thread_ = std::thread([this] { work(); });
  if (count == 0) changed_.notify_all();
}

void Committer::wait_for_files() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return unfinished_file_saves_ == 0; });
}

void Committer::finish() {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(closing_, true)) return;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
  if (!committed_step_ && !failure_) return;
  try {
    // After a failed commit, only the disk knows what is there.
    if (!store_ || failure_) store_.emplace(options_.root, options_.keep);
    store_->forget_pruned();
    committed_step_ = store_->newest_step();
  } catch (const std::exception& exception) {
    failure_ = as_error(exception);
  }
}

std::optional<std::int64_t> Committer::committed_step() const {
  const std::lock_guard lock(mutex_);
  return committed_step_;
}

std::optional<Error> Committer::failure() const {
  const std::lock_guard lock(mutex_);
  return failure_;
}

void Committer::work() {
  lower_thread_priority();
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const bool in_files = waiting_.front().event.empty();
    std::vector<Waiting> batch;
    do {
      batch.push_back(std::move(waiting_.front()));
      waiting_.pop_front();
    } while (!in_files && !batch.back().is_landmark && !waiting_.empty() &&
             !waiting_.front().event.empty());
    lock.unlock();
    std::optional<Error> failure;
    try {
      in_files ? commit_files(batch.front().save) : commit_inline(batch);
    } catch (const std::exception& exception) {
      failure = as_error(exception);
      store_.reset();
    }
    lock.lock();
    if (!failure_) failure_ = failure;
    if (in_files) --unfinished_file_saves_;
    changed_.notify_all();
  }
}

void Committer::commit_files(ReportedSave& save) {
  try {
    capture_save(options_.root, save);
  } catch (const UnusableSave& unusable) {
    console_.warn(fmt::format("the checkpoint of step {} does not count: {}", save.checkpoint.step,
                              unusable.what()));
    return;
  }
  for (const auto& [name, digest] : save.checkpoint.files) {
    const auto path = save.checkpoint.files_folder() / name;
    const auto stamp =
        save.checkpoint.copied ? stamp_of(options_.root / path) : save.stamps.at(name);
    if (stamp && (save.checkpoint.copied || !stamp->may_have_changed_since(unix_time_s())))
      digests_.remember(path, digest, *stamp);
  }
  const auto previous = commit({save.checkpoint});
  if (options_.pact != nullptr) options_.pact->offer({save.checkpoint.step, previous});
  warn_if_next_will_not_fit(save);
}

void Committer::commit_inline(const std::vector<Waiting>& batch) {
  std::vector<Checkpoint> checkpoints;
  for (const auto& waiting : batch) {
    auto event = Json::parse(waiting.event);
    checkpoints.push_back({.step = waiting.save.checkpoint.step,
                           .state = std::move(event["state"]),
                           .state_at_top = options_.state_at_top,
                           .leaves = options_.state_at_top ? Json() : std::move(event["leaves"])});
  }
  const auto previous = commit(std::move(checkpoints));
  const auto& last = batch.back();
  // While it skips, any other save is one that the other hosts are likely to skip.
  if (options_.pact != nullptr && (batch.front().previous_step == previous || last.is_landmark))
    options_.pact->offer({last.save.checkpoint.step, last.previous_step});
}

std::int64_t Committer::commit(std::vector<Checkpoint> checkpoints) {
  for (auto& checkpoint : checkpoints) checkpoint.identity = options_.identity;
  events_.sync();
  if (!store_) store_.emplace(options_.root, options_.keep);
  if (options_.pact != nullptr) store_->hold(options_.pact->held());
  store_->commit(std::move(checkpoints));
  const std::lock_guard lock(mutex_);
  return std::exchange(committed_step_, store_->newest_step()).value_or(0);
}

void Committer::warn_if_next_will_not_fit(const ReportedSave& save) {
  const auto free = fs::space(options_.root).available;
  if (free > save.bytes() || std::exchange(warned_of_space_, true)) return;
  console_.warn(
      fmt::format("the next save will not fit: it needs {}, and the disk has {} free; make room, "
                  "or set checkpoints.keep",
                  human_bytes(save.bytes()), human_bytes(free)));
}

}  // namespace tpu_run
