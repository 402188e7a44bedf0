#include "tpu_run/remote/coordinator.hpp"

#include <algorithm>
#include <array>
#include <csignal>

#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/processes.hpp"
#include "tpu_run/os/terminal.hpp"
#include "tpu_run/remote/slice/rules.hpp"

namespace tpu_run {
namespace {

using Stage = HostState::Stage;

constexpr double kTickS = 0.1;
constexpr double kCommitEveryS = 0.5;
// How long a stop waits for a lost connection to come back.
constexpr double kStopPatienceS = 20;
// How long the hosts of a slice that have started wait for one that has not.
constexpr double kStartPatienceS = 120;

template <class Test>
bool all(const std::vector<Report>& reports, Test test) {
  return std::all_of(reports.begin(), reports.end(), test);
}

bool all_are(const std::vector<Report>& reports, Stage stage) {
  return all(reports, [&](const Report& report) { return report.is(stage); });
}

bool all_connected(const std::vector<Report>& reports) {
  return all(reports, [](const Report& report) { return !report.lost; });
}

}  // namespace

Coordinator::Coordinator(fs::path root, Whereabouts whereabouts, Purpose purpose,
                         const Watch& watch, SignalInbox& signals)
    : root_(std::move(root)),
      whereabouts_(std::move(whereabouts)),
      purpose_(purpose),
      watch_(watch),
      signals_(signals) {
  // A link takes seven, and a login shell usually allows 1,024.
  if (whereabouts_.is_slice()) allow_most_open_files();
  if (watch.shows_output) view_.emplace(root_);
  if (purpose == Purpose::launch || purpose == Purpose::stop_only) return;
  unreachable_ = why_unreachable(root_);
  if (Dossier(root_).stored_run().status == Status::running) slice_ = read_slice(root_);
}

Errand Coordinator::errand_for(std::size_t index) const {
  const auto& placement = whereabouts_.placement;
  const auto folder = whereabouts_.is_slice() ? host_folder(root_, index) : root_;
  Errand errand{.opening = {whereabouts_.name},
                .reconnects = purpose_ == Purpose::launch || purpose_ == Purpose::follow};
  errand.opening.name.index = index;
  if (placement.hosts.empty()) {
    errand.opening.local_root = folder;
    return errand;
  }
  if (index > 0) errand.opening.name.base.clear();
  errand.host = placement.hosts[index];
  // Several hosts would ask on one terminal at once.
  errand.may_prompt = !whereabouts_.is_slice() && live_terminal_width();
  if (purpose_ != Purpose::stop_only)
    errand.mirror = {folder, whereabouts_.is_slice() ? Strings{} : placement.kept_here};
  return errand;
}

Coordinator::Result Coordinator::run(const Parcel* parcel, const std::vector<Job>& jobs,
                                     Logins logins) {
  logins.resize(whereabouts_.placement.size());
  for (std::size_t index = 0; index < logins.size(); ++index) {
    auto errand = errand_for(index);
    errand.parcel = parcel;
    errand.connection = std::move(logins[index]);
    if (parcel != nullptr) errand.job = jobs.at(index);
    links_.emplace_back(std::move(errand), news_.writer.get());
  }
  if (parcel != nullptr) {
    plan_ = &parcel->plan();
    shared_folder_ = jobs.back().follows_leader;
  }
  if (purpose_ == Purpose::stop || purpose_ == Purpose::stop_only) order(false);
  while (true) {
    std::array<char, 4096> pokes{};
    news_.read(pokes);
    Reports reports;
    for (const auto& link : links_) reports.push_back(link.report());
    note_refusal(reports);
    listen(reports);
    if (whereabouts_.is_slice() && purpose_ != Purpose::stop_only) lead_slice(reports);
    const bool done = all(reports, [](const Report& report) { return report.done; });
    if (done && slice_logs_) slice_logs_->finish();
    show(reports);
    if (done) return result_;
    const auto is_current = [](const Report& report) {
      return report.done || (report.state && !report.state->over &&
                             (report.caught_up || report.is(Stage::preparing)));
    };
    result_.still_running = purpose_ == Purpose::fetch && !orders_.stop && all(reports, is_current);
    if (result_.still_running) return result_;
    let_go_if_due(reports);
    wait_readable({signals_.fd(), news_.reader.get()},
                  std::min(kTickS, watch_.deadline - monotonic_s()));
  }
}

void Coordinator::note_refusal(const Reports& reports) {
  for (std::size_t index = 0; index < reports.size(); ++index) {
    result_.opened = result_.opened || reports[index].is(Stage::started);
    if (!reports[index].is(Stage::refused)) continue;
    const auto& state = *reports[index].state;
    // A host that was only stopped for another's sake is not the cause.
    if (result_.refusal && (result_.refusal_cause != kStoppedEarly || state.cause == kStoppedEarly))
      continue;
    result_.refusal = about(index, {state.error, state.hint});
    result_.refusal_cause =
        state.cause == kSetupFailed || state.cause == kStoppedEarly ? state.cause : kNeverStarted;
    result_.setup_log = links_[index].setup_output(0);
  }
}

void Coordinator::listen(const Reports& reports) {
  while (const auto signal = signals_.take()) {
    if (signal == SIGTSTP) continue;
    const bool again = std::exchange(result_.signal, signal) == SIGINT && signal == SIGINT;
    const bool is_remote = !whereabouts_.placement.hosts.empty();
    const bool cut_off = !all_connected(reports);
    // A closed terminal is no reason to end a job elsewhere.
    if (purpose_ != Purpose::launch || (is_remote && signal == SIGHUP) ||
        (again && (cut_off || orders_.abort)))
      let_go({"the run is left to itself", ""});
    if (!orders_.stop && result_.opened)
      note(fmt::format("stopping: the job has {} to save{}", human_duration(plan_->config.grace),
                       signal == SIGINT ? " (Ctrl-C again ends it at once)" : ""));
    stop_asked_at_ = monotonic_s();
    order(again);
  }
  if (watch_.should_stop && watch_.should_stop()) order(false);
}

void Coordinator::order(bool abort) {
  if (orders_.stop && (orders_.abort || !abort)) return;
  orders_.stop = true;
  orders_.abort = abort;
  for (auto& link : links_) link.give(orders_);
}

void Coordinator::give_up_start() {
  result_.gave_up_start = result_.gave_up_start || !orders_.stop;
  order(true);
}

void Coordinator::lead_slice(const Reports& reports) {
  if (plan_ != nullptr && !orders_.go && !orders_.stop && all_are(reports, Stage::ready) &&
      all_connected(reports))
    start_slice(reports);
  if (orders_.go && !all_are(reports, Stage::started) && monotonic_s() > go_at_ + kStartPatienceS)
    give_up_start();
  // In a shared folder, the first host sets aside what is half written before any other writes.
  if (orders_.go && (!shared_folder_ || reports.front().is(Stage::started)) &&
      !std::exchange(all_told_to_go_, true)) {
    for (auto& link : links_) link.give(orders_);
  }
  // All hosts or none: the process that was to start them is gone.
  const auto can_start = [](const Report& report) { return !report.state || report.state->has_go; };
  if (plan_ == nullptr && !all(reports, can_start)) give_up_start();
  const bool rehearsing =
      plan_ != nullptr && plan_->interruption.value_or(Interruption::none) != Interruption::none;
  const auto due = orders_for(reports,
                              !rehearsing      ? 0
                              : shared_folder_ ? 1
                                               : reports.size(),
                              monotonic_s());
  result_.first_in_trouble = due.first;
  if (due.stop) order(due.abort && (!orders_.stop || result_.refusal));
  // The rest of the slice is over, so there is no job to go on waiting for.
  const auto is_done = [](const Report& report) { return report.done; };
  if (orders_.stop && !stop_asked_at_ && std::any_of(reports.begin(), reports.end(), is_done) &&
      !all_connected(reports))
    stop_asked_at_ = monotonic_s();
  if (!slice_) return;
  if (!slice_logs_) slice_logs_.emplace(root_, reports.size());
  for (std::size_t index = 0; index < reports.size(); ++index) {
    if (reports[index].logs_are_current) slice_logs_->take_news(index);
  }
  if (monotonic_s() < next_commit_at_ && purpose_ != Purpose::fetch) return;
  if (all(reports, [](const Report& report) { return report.logs_are_current; }))
    commit_common_step(root_, *slice_);
  next_commit_at_ = monotonic_s() + kCommitEveryS;
}

void Coordinator::start_slice(const Reports& reports) {
  const auto& hosts = whereabouts_.placement.hosts;
  slice_ = {.rehearsed = hosts.empty(), .shared_folder = shared_folder_};
  for (std::size_t index = 0; index < reports.size(); ++index)
    slice_->hosts.push_back({whereabouts_.host_name(index), reports[index].state->machine,
                             reports[index].state->attempt});
  open_slice(*plan_, *slice_);
  result_.opened = true;
  if (watch_.slice_opened) watch_.slice_opened();
  go_at_ = monotonic_s();
  orders_.go = reports.front().state->offer;
  if (!hosts.empty() && !hosts.front().internal_address.empty())
    orders_.go->address = hosts.front().internal_address;
  links_.front().give(orders_);
}

void Coordinator::show(const Reports& reports) {
  tell_connections(reports);
  for (std::size_t index = 0; index < links_.size(); ++index) {
    for (const auto& remark : links_[index].take_notes())
      note(fmt::format("{}: {}", whereabouts_.host_name(index), remark));
  }
  if (view_) {
    // Every host runs the same setup, and one that fails is named.
    const auto output = links_.front().setup_output(setup_shown_);
    setup_shown_ += output.size();
    view_->show_setup(whereabouts_.host_name(0), output);
  }
  if (plan_ != nullptr && all_are(reports, Stage::started) && !std::exchange(announced_, true) &&
      watch_.opened)
    watch_.opened(*plan_);
  if (!view_ || (whereabouts_.is_slice() ? !slice_logs_ : !reports.front().logs_are_current))
    return;
  if (plan_ != nullptr && !announced_ && !result_.refusal) return;
  view_->show_output();
  view_->show_progress();
}

void Coordinator::tell_connections(const Reports& reports) {
  std::string unreachable;
  for (std::size_t index = 0; index < reports.size() && unreachable.empty(); ++index) {
    if (reports[index].lost) unreachable = about(index, *reports[index].lost).what();
  }
  if (unreachable.empty() == unreachable_.empty()) return;
  unreachable_ = unreachable;
  note(unreachable.empty() ? "connected again"
                           : unreachable + "; we keep trying, and a job that has started goes on");
  note_unreachable(root_, unreachable);
}

void Coordinator::let_go_if_due(const Reports& reports) {
  const double now = monotonic_s();
  for (std::size_t index = 0; index < reports.size(); ++index) {
    const auto& report = reports[index];
    // The hosts that can be reached hear of a stop first.
    const auto has_heard = [](const Report& other) {
      return other.failure || other.lost || other.done;
    };
    if (report.failure && (!orders_.stop || all(reports, has_heard)))
      let_go(about(index, *report.failure));
    if (report.lost && stop_asked_at_ && now > *stop_asked_at_ + kStopPatienceS)
      let_go(about(index, *report.lost));
  }
  if (now >= watch_.deadline ||
      (watch_.should_give_up && watch_.should_give_up(unreachable_.empty())))
    let_go({unreachable_.empty() ? "there is no time left to wait for the run" : unreachable_, ""});
}

void Coordinator::note(std::string message) {
  if (view_) view_->note(std::move(message));
}

Error Coordinator::about(std::size_t index, const Error& error) const {
  return {fmt::format("{}: {}", whereabouts_.host_name(index), error.what()), error.hint()};
}

void Coordinator::let_go(const Error& why) const {
  const auto next = fmt::format(
      "the job may be running: `tpu-run logs -f {0}` goes on from here, and `tpu-run stop {0}` "
      "ends it; add --host-is-gone if a host is gone for good",
      shell_quote(root_.string()));
  throw StillAway({why.what(), why.hint().empty() ? next : why.hint() + "; " + next},
                  result_.signal);
}

}  // namespace tpu_run
