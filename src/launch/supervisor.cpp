#include "tpu_run/launch/supervisor.hpp"

#include <csignal>
#include <limits>

#include "tpu_run/launch/worker_setup.hpp"
#include "tpu_run/os/clock.hpp"

namespace tpu_run {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();
// Waking us for every line would cost the job more than writing it does. The pipes hold the rest.
constexpr double kNapS = 0.005;
constexpr std::size_t kBusyBytes = 16U << 10U;
// After a flood, the job would fill a pipe in less than that.
constexpr double kNapInFloodS = 0.0003;
constexpr std::size_t kFloodBytes = 64U << 10U;
constexpr double kTickS = 0.25;
constexpr std::size_t kRateSamples = 120;

}  // namespace

Supervisor::Supervisor(const Plan& plan, KeptProgram program, Json environment,
                       SignalInbox& signals, double opened)
    : plan_(plan),
      program_(std::move(program)),
      signals_(signals),
      opened_(opened),
      result_{.environment = std::move(environment)},
      events_pipe_(Pipe::named(program_.scratch / kEventsPipe)),
      events_(plan.root),
      out_(plan.root / kStdoutFile, metrics::Stream::out, plan.secrets, console_),
      err_(plan.root / kStderrFile, metrics::Stream::err, plan.secrets, console_),
      committer_({plan.root, plan.identity, plan.config.keep, plan.config.built_in(),
                  plan.restored() != nullptr ? std::optional(plan.resume_step()) : std::nullopt,
                  plan.assignment ? plan.assignment->save_pact : nullptr},
                 events_.log(), console_),
      intake_(plan, events_, committer_, console_,
              {[this](const Event& event) { return admit(event); },
               [this](const Event& event) { on_recorded(event); }}),
      buffer_(std::make_unique_for_overwrite<decltype(buffer_)::element_type>()),
      last_output_at_(opened) {
  if (plan.reads_metrics())
    metrics_.emplace(plan.metrics_options(),
                     [this](const auto& reading) { intake_.take_reading(reading); });
}

void Supervisor::finish_showing() {
  // The evidence is saved by now, so a reader that does not read must not make us deaf to TERM.
  const bool stuck = !console_.drains_within(1);
  if (stuck) SignalInbox::set_fatal(true);
  console_.finish();
  if (stuck) SignalInbox::set_fatal(false);
}

/// A dossier that cannot be written is a reason to stop the job, never to abandon it.
template <class Write>
void Supervisor::guarded(Write write) {
  try {
    write();
  } catch (const std::exception& exception) {
    const auto error = as_error(exception);
    if (!std::exchange(write_failed_, true)) console_.warn(error.what());
    stop(unwritable(error));
  }
}

Supervisor::Result Supervisor::run(const std::function<void()>& forked) {
  program_.stdout_fd = out_.pipe.writer.get();
  program_.stderr_fd = err_.pipe.writer.get();
  if (plan_.interruption) rehearsal_.emplace(plan_, rehearsal_controls());
  tree_.emplace(program_);
  forked();
  stopper_.emplace(*tree_, plan_.config.grace, program_.scratch / kStopFile);
  out_.pipe.writer.close();
  err_.pipe.writer.close();
  Observer observer(plan_, program_, result_.environment, tree_->keeper());
  watch();
  if (rehearsal_) result_.read_checkpoint = rehearsal_->finish();
  events_pipe_.writer.close();
  while (!pump() || is_readable(out_.pipe.reader.get()) || is_readable(err_.pipe.reader.get()) ||
         is_readable(events_pipe_.reader.get())) {
  }
  result_.ending.returncode = tree_->returncode();
  result_.ending.start_error = tree_->start_error();
  guarded([&] {
    if (metrics_) metrics_->finish();
    intake_.end();
    intake_.scan_layout({trusted_step(), healthy_until_, true, tree_->returncode() == 0});
    intake_.flush(kNever);
    out_.end();
    err_.end();
  });
  committer_.finish();
  if (const auto failure = committer_.failure()) stop(unwritable(*failure));
  guarded([&] { result_.environment = observer.finish(); });
  result_.digests = committer_.digests();
  guarded([&] { result_.digests.insist(kEventsFile, events_.log().finish()); });
  guarded([&] { result_.digests.insist(kStdoutFile, out_.log().finish()); });
  guarded([&] { result_.digests.insist(kStderrFile, err_.log().finish()); });
  result_.tally = events_.tally();
  result_.ending.target_checked = can_check_target(plan_, counting(), result_.tally);
  result_.bad_events = events_.bad_lines();
  result_.checkpoint_step = committer_.committed_step();
  return std::move(result_);
}

void Supervisor::watch() {
  while (!tree_->all_gone() && !stopper_->gave_up()) {
    const bool drained = pump();
    scan_layout();
    if (rehearsal_) advance(*rehearsal_);
    show_progress();
    wait(drained);
    take_signals();
    enforce_limits();
    tree_->update();
    stopper_->advance();
    if (const auto& stop = result_.ending.stop;
        plan_.assignment &&
        (stop || events_.tally().failed || tree_->returncode().value_or(0) != 0)) {
      plan_.assignment->on_trouble(!stop || stop->status == Status::failed);
    }
  }
  if (stopper_->gave_up())
    console_.warn(
        "some of the job's processes outlive KILL; the run stays locked until they are gone");
}

void Supervisor::wait(bool drained) {
  const double now = monotonic_s();
  const bool limits_apply = !result_.ending.stop && !tree_->returncode();
  const double until = std::min({limits_apply ? std::min(deadline(), stall_deadline()) : kNever,
                                 stopper_->next_deadline(),
                                 now + (rehearsal_ ? Rehearsal::kAdvanceEveryS : kTickS)});
  std::vector fds{signals_.fd(), tree_->fd()};
  if (drained && !rehearsal_) {
    const bool flooded = std::exchange(bytes_since_nap_, 0) >= kFloodBytes;
    wait_readable(fds, std::min(flooded ? kNapInFloodS : kNapS, until - now));
  }
  fds.insert(fds.end(), {events_pipe_.reader.get(), out_.pipe.reader.get(), err_.pipe.reader.get(),
                         rehearsal_ ? rehearsal_->fd() : -1});
  wait_readable(fds, until - monotonic_s());
}

/// One read of each pipe. True if none of them is busy.
bool Supervisor::pump() {
  const double now = monotonic_s();
  std::size_t most = 0;
  for (auto* output : {&out_, &err_}) {
    const auto bytes = output->pipe.read(*buffer_);
    if (bytes.empty()) continue;
    most = std::max(most, bytes.size());
    last_output_at_ = now;
    guarded([&] { output->take(bytes, metrics_ ? &*metrics_ : nullptr); });
  }
  const auto bytes = events_pipe_.read(*buffer_);
  // A pipe's own time is that of the last write to it.
  const double last_event_at =
      bytes.empty() ? kNever
                    : stamp_of(program_.scratch / kEventsPipe).value_or(FileStamp{}).modified_s();
  guarded([&] { intake_.take_bytes(bytes); });
  guarded([&] { intake_.flush(last_event_at); });
  most = std::max(most, bytes.size());
  bytes_since_nap_ += most;
  return most < kBusyBytes;
}

void Supervisor::take_signals() {
  while (const auto signal = signals_.take()) {
    if (signal == SIGTSTP) {
      console_.note(
          "a run cannot be suspended: Ctrl-C saves and stops it, and --detach runs one in the "
          "background");
    } else if (plan_.assignment && plan_.assignment->must_end_at_once()) {
      result_.signal = signal;
      if (!tree_->returncode() && !events_.tally().failed) stop(slice_failed());
      stopper_->kill();
    } else if (plan_.assignment && plan_.assignment->is_preemption &&
               plan_.assignment->is_preemption()) {
      result_.signal = signal;
      // A shutdown signals the job too, which may be gone before we hear of it.
      if (tree_->returncode() != 0) stop(preempted());
    } else if (signal == SIGINT && result_.signal == SIGINT) {
      stopper_->kill();
    } else {
      if (!result_.signal) result_.signal = signal;
      if (tree_->returncode() || result_.ending.stop) continue;
      console_.note(fmt::format("stopping: the job has {} to save{}",
                                human_duration(plan_.config.grace),
                                signal == SIGINT ? " (Ctrl-C again ends it at once)" : ""));
      stop(stopped_by(*signal));
    }
  }
}

void Supervisor::enforce_limits() {
  if (result_.ending.stop || tree_->returncode()) return;
  const double now = monotonic_s();
  if (now >= deadline()) {
    stop(timed_out(plan_.config.timeout.value_or(0)));
  } else if (now >= stall_deadline() && !is_readable(events_pipe_.reader.get())) {
    stop(stalled(plan_.config.stall_timeout.value_or(0), events_.tally().highest_step),
         Stopper::Stacks::wanted);
  } else if (const auto failure = committer_.failure()) {
    stop(unwritable(*failure));
  }
}

metrics::Counting Supervisor::counting() const {
  return metrics_ ? metrics_->counting() : metrics::Counting{};
}

std::optional<std::int64_t> Supervisor::trusted_step() const {
  const auto& tally = events_.tally();
  return tally.own_progress || counting().absolute ? tally.highest_step : std::nullopt;
}

double Supervisor::deadline() const { return opened_ + plan_.config.timeout.value_or(kNever); }

double Supervisor::stall_deadline() const {
  const double limit = plan_.config.stall_timeout.value_or(kNever);
  if (last_step_at_) return *last_step_at_ + limit;
  // A job that is known to report steps is still starting or compiling.
  const bool reports_steps =
      plan_.config.built_in() || plan_.reads_metrics() || events_.tally().events > 0;
  return reports_steps ? kNever : last_output_at_ + limit;
}

Rehearsal::Controls Supervisor::rehearsal_controls() {
  return {.look_for_saves =
              [this] {
                next_scan_at_ = 0;
                scan_layout();
              },
          .wait_for_commits = [this] { committer_.wait_for_files(); },
          .stop = [this](const Verdict& verdict) { stop(verdict); },
          .kill = [this](const Verdict& verdict) { kill(verdict); },
          .is_stopping = [this] { return result_.ending.stop.has_value(); },
          .is_killed = [this] { return deaf_; }};
}

void Supervisor::advance(Rehearsal& rehearsal) {
  const auto leader = tree_->leader();
  if (!leader) return;
  if (!rehearsal.has_hold()) {
    std::vector pipes{events_pipe_.reader.get()};
    if (metrics_) pipes.insert(pipes.end(), {out_.pipe.reader.get(), err_.pipe.reader.get()});
    guarded([&] { rehearsal.take_hold(*leader, pipes); });
  }
  rehearsal.advance();
}

void Supervisor::scan_layout() {
  const double now = monotonic_s();
  if (!result_.ending.stop && !tree_->returncode()) healthy_until_ = unix_time_s();
  if (now < next_scan_at_) return;
  next_scan_at_ = now + kTickS;
  guarded([&] {
    intake_.scan_layout({trusted_step(), healthy_until_});
    intake_.flush(kNever);
  });
}

void Supervisor::show_progress() {
  const auto& tally = events_.tally();
  if (!tally.highest_step) return;
  const double now = monotonic_s();
  const auto step = *tally.highest_step;
  if (recent_steps_.empty() ||
      (step > recent_steps_.back().second && now - recent_steps_.back().first >= kTickS)) {
    recent_steps_.emplace_back(now, step);
    if (recent_steps_.size() > kRateSamples) recent_steps_.pop_front();
  }
  Progress progress{step, plan_.config.steps, tally.last_loss, committer_.committed_step()};
  const auto [first, last] = std::pair(recent_steps_.front(), recent_steps_.back());
  if (last != first)
    progress.steps_per_s =
        static_cast<double>(last.second - first.second) / (last.first - first.first);
  console_.show(progress);
}

bool Supervisor::admit(const Event& event) {
  if (deaf_) return false;
  if (!rehearsal_ || !rehearsal_->has_hold()) return true;
  next_scan_at_ = 0;
  return rehearsal_->admit(event);
}

void Supervisor::on_recorded(const Event& event) {
  const auto& tally = events_.tally();
  // Any change counts, since a script's steps may start again with each epoch.
  const bool moved_on = event.kind == Event::Kind::progress && event.step > 0 &&
                        event.step != std::exchange(last_step_, event.step) &&
                        event.step != plan_.resume_step();
  if (plan_.config.stall_timeout && (moved_on || event.kind == Event::Kind::ready ||
                                     (event.kind == Event::Kind::checkpoint && last_step_at_))) {
    last_step_at_ = monotonic_s();
  }
  if (const auto breach = find_breach(plan_, counting(), tally, event)) kill(*breach);
}

void Supervisor::stop(const Verdict& verdict, Stopper::Stacks stacks) {
  if (result_.ending.stop) return;
  result_.ending.stop = verdict;
  stopper_->request_stop(stacks);
}

void Supervisor::kill(const Verdict& verdict) {
  if (!result_.ending.stop) result_.ending.stop = verdict;
  deaf_ = true;
  stopper_->kill();
}

}  // namespace tpu_run
