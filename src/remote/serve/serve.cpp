#include "tpu_run/remote/serve/serve.hpp"

#include <unistd.h>

#include "tpu_run/dossier/history.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/detach.hpp"
#include "tpu_run/os/signals.hpp"
#include "tpu_run/remote/serve/runner.hpp"
#include "tpu_run/remote/serve/steward.hpp"
#include "tpu_run/remote/wire/receiver.hpp"

namespace tpu_run {
namespace {

using Kind = Frame::Kind;
using Stage = HostState::Stage;

constexpr double kPassEveryS = 0.2;
// A pass over many files must not take a core from the job.
constexpr double kPassShare = 0.1;
constexpr double kShortestTickS = 0.002;
constexpr double kLongestTickS = 0.05;
constexpr std::size_t kRoomToStart = 512U << 10U;

Manifest source_among(const Inventory& offered, const Strings& inputs) {
  Manifest source;
  for (const auto& [path, entry] : offered) source.emplace_hint(source.end(), path, entry.digest);
  for (const auto& path : inputs) source.erase(path);
  return source;
}

class Conversation {
 public:
  Conversation(Channel& channel, const Opening& opening) : channel_(channel), ticket_(opening) {
    if (const auto state = ticket_.observe();
        state.stage == Stage::started || (state.stage != Stage::absent && !state.over))
      return;
    // Also waits for a launcher that has been started, but does not hold its own lock yet.
    std::optional arrival = ticket_.lock_for_arrival();
    if (ticket_.observe().stage != Stage::absent) return;
    if (opening.brings_job) {
      take_job(arrival);
    } else {
      ticket_.record(refusal(StoppedEarly()));
    }
  }

  [[noreturn]] void go_on() {
    const double start = monotonic_s();
    while (true) {
      report();
      if (sender_ && state_.stage == Stage::started &&
          (state_.over || monotonic_s() >= next_pass_at_))
        pass();
      const double tick = std::clamp((monotonic_s() - start) / 50, kShortestTickS, kLongestTickS);
      if (auto frame = channel_.receive(tick)) obey(*frame);
    }
  }

 private:
  void take_job(std::optional<Lock>& arrival) {
    report();
    ticket_.require_no_earlier_attempt();
    const auto offer = channel_.expect(Kind::offer);
    const auto offered = receive_inventory(channel_);
    std::optional<Workspace> workspace;
    if (!ticket_.is_local())
      workspace.emplace(offer.name).update(channel_, offered, offer.unpacked());
    const auto job = channel_.expect(Kind::start).unpacked().get<Job>();
    if (job.resume && workspace) take_dossier();
    reserve_space(ticket_.folder(), kRoomToStart);
    const HostState taken{.stage = Stage::preparing};
    ticket_.record(taken);
    // The sender takes any error that comes before this to mean that nothing has started.
    channel_.send({Kind::state, "", compact_json(taken)});
    if (job.tenancy) start_steward(job, workspace, arrival);
    const auto conversation = ::getpid();
    Detachment detachment;
    if (detachment.foreground_exit_code()) return;
    // A slice on the sender's machine lasts no longer than its launcher, as any local run.
    if (ticket_.is_local()) die_with_parent(conversation);
    try {
      run_ticket(ticket_, job, source_among(offered, job.inputs), workspace ? &*workspace : nullptr,
                 [&] {
                   arrival.reset();
                   detachment.release();
                 });
    } catch (const std::exception&) {
      ::_exit(1);
    }
    ::_exit(0);
  }

  void start_steward(const Job& job, std::optional<Workspace>& workspace,
                     std::optional<Lock>& arrival) {
    Detachment detachment;
    if (detachment.foreground_exit_code() == 0) return;
    if (detachment.foreground_exit_code()) {
      const Error error("nothing could be started to upload the run, and to end the rental",
                        "check the host's disk and memory");
      ticket_.record(refusal(error));
      throw Error(error);
    }
    // It outlasts the job, and must not keep the next one out of the working folder.
    workspace.reset();
    arrival.reset();
    try {
      attend_to_tenancy(ticket_, job, [&] { detachment.release(); });
    } catch (const std::exception&) {
      ::_exit(1);
    }
    ::_exit(0);
  }

  void take_dossier() {
    ticket_.adopt_earlier_dossier();
    const SharedFolder folder{ticket_.dossier()};
    send_inventory(channel_, folder.take_inventory(SharedFolder::Digests::all_but_finished_bulk));
    Receiver(folder, Sender::Links::sent).take_pass(channel_);
  }

  void report() {
    auto state = ticket_.observe();
    if (const auto stamp = stamp_of(ticket_.setup_log()); stamp && stamp->size > setup_sent_) {
      read_range(open_regular_file(ticket_.setup_log()).get(), setup_sent_, kToEnd,
                 [&](std::string_view chunk) {
                   channel_.send({Kind::setup_output, "", std::string(chunk), setup_sent_});
                   setup_sent_ += chunk.size();
                 });
    }
    const auto gist = [](const HostState& of) {
      return std::tuple(of.stage, of.over, of.trouble_age_s.has_value(), of.remark);
    };
    if (std::exchange(reported_, true) && gist(state) == gist(state_)) return;
    state_ = std::move(state);
    if (state_.over && state_.stage == Stage::started) seal_after_crash();
    channel_.send({Kind::state, "", compact_json(state_)});
    channel_.flush();
  }

  void seal_after_crash() const {
    try {
      seal_if_crashed(ticket_.dossier());
    } catch (const std::exception&) {
      return;  // The disk may be full. The mirror is sealed instead.
    }
  }

  void pass() {
    const double start = monotonic_s();
    const bool last = state_.over;
    double next_look_at = start + kLongestTickS;
    sender_->pass(last ? Sender::Pass::last : Sender::Pass::while_running, [&] {
      if (monotonic_s() < next_look_at) return;
      if (const auto frame = channel_.receive(0); frame && frame->kind == Kind::orders)
        obey(*frame);
      report();
      sender_->send_log_growth();
      next_look_at = monotonic_s() + kLongestTickS;
    });
    channel_.send({.kind = Kind::end, .number = last ? 1U : 0U});
    if (last) sender_.reset();
    const double rest = std::min((monotonic_s() - start) / kPassShare, 10 * kPassEveryS);
    next_pass_at_ = monotonic_s() + std::max(kPassEveryS, rest);
  }

  void obey(const Frame& frame) {
    if (frame.kind == Kind::orders) {
      ticket_.give(frame.unpacked().get<Orders>(), Ticket::Runner::another_process);
    } else if (frame.kind == Kind::mirror) {
      sender_.emplace(channel_, SharedFolder{ticket_.dossier()}, receive_inventory(channel_),
                      Sender::Links::left_out);
      if (fs::exists(ticket_.stored_list())) sender_->leave_out_weights(ticket_.stored_list());
      next_pass_at_ = 0;
    } else if (frame.kind == Kind::release) {
      ticket_.mark_fetched();
      // A rehearsal's dossier is of no use here.
      if (frame.number != 0) fs::remove_all(ticket_.dossier());
      throw ConnectionLost();
    }
  }

  Channel& channel_;
  Ticket ticket_;
  HostState state_;
  bool reported_ = false;
  std::uint64_t setup_sent_ = 0;
  std::optional<Sender> sender_;
  double next_pass_at_ = 0;
};

}  // namespace

int serve() {
  Channel channel(STDIN_FILENO, STDOUT_FILENO);
  try {
    try {
      channel.send_bytes(fmt::format("\n{}\n", kGreeting));
      Conversation(channel, channel.expect(Kind::open).unpacked().get<Opening>()).go_on();
    } catch (const ConnectionLost&) {
      throw;
    } catch (const std::exception& exception) {
      const auto error = as_error(exception);
      channel.send({Kind::error, error.hint(), error.what()});
      // The sender reads this only once it has sent all that it was sending.
      while (true) channel.receive();
    }
  } catch (const ConnectionLost&) {
    return 0;
  }
}

}  // namespace tpu_run
