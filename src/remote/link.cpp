#include "tpu_run/remote/link.hpp"

#include <unistd.h>

#include <array>
#include <limits>

#include "tpu_run/dossier/elsewhere.hpp"
#include "tpu_run/os/clock.hpp"

namespace tpu_run {
namespace {

using Kind = Frame::Kind;
using Stage = HostState::Stage;

constexpr double kFirstPauseS = 0.1;
constexpr double kLongestPauseS = 5;
constexpr std::size_t kMostSetupBytes = 16U << 20U;

void poke(int fd) { std::ignore = ::write(fd, "!", 1); }

}  // namespace

Link::Link(Errand errand, int news_fd)
    : errand_(std::move(errand)),
      news_fd_(news_fd),
      committed_(errand_.parcel == nullptr),
      thread_([this] { work(); }) {}

Link::~Link() {
  poke(leave_.writer.get());
  thread_.join();
}

Report Link::report() const {
  const std::lock_guard lock(mutex_);
  return report_;
}

void Link::give(const Orders& orders) {
  const std::lock_guard lock(mutex_);
  orders_ = orders;
  // A job that has not arrived is stopped by not sending the rest.
  poke(orders.stop && !committed_ ? leave_.writer.get() : wake_.writer.get());
}

std::string Link::setup_output(std::size_t from) const {
  const std::lock_guard lock(mutex_);
  return setup_output_.substr(from);
}

Strings Link::take_notes() {
  const std::lock_guard lock(mutex_);
  return std::exchange(notes_, {});
}

void Link::update(const std::function<void()>& change) {
  {
    const std::lock_guard lock(mutex_);
    change();
  }
  poke(news_fd_);
}

void Link::work() {
  try {
    double pause = kFirstPauseS;
    double lost_at = 0;
    const auto connect = [&] {
      const auto loss = connect_once();
      return loss && loss->needs_user && errand_.may_prompt ? connect_once(Prompts::allowed) : loss;
    };
    for (auto loss = connect(); loss; loss = connect()) {
      // Knocking again and again with a refused key gets an address banned.
      if (!loss->may_pass || loss->needs_user || !was_reached_ || !errand_.reconnects)
        return give_up(loss->error);
      if (!report().lost) lost_at = monotonic_s();
      // A machine that has no job is not worth paying for until its lifetime ends.
      if (const auto& tenancy = errand_.job.tenancy;
          tenancy && !committed_ && monotonic_s() - lost_at > tenancy->patience_s)
        return give_up(loss->error);
      pause = report().lost ? std::min(2 * pause, kLongestPauseS) : kFirstPauseS;
      update([&] { report_.lost = loss->error; });
      wait_readable({leave_.reader.get()}, pause);
    }
  } catch (const std::exception& exception) {
    give_up(exception);
  }
}

void Link::give_up(const std::exception& why) {
  update([&] {
    if (committed_) {
      report_.failure = as_error(why);
      return;
    }
    report_.state = refusal(why);
    report_.lost.reset();
    report_.done = true;
  });
}

std::optional<Connection::Loss> Link::connect_once(Prompts prompts) {
  const auto require_wanted = [&] {
    if (is_readable(leave_.reader.get())) throw StoppedEarly();
  };
  require_wanted();
  const auto connection = errand_.connection ? std::move(errand_.connection)
                                             : std::make_unique<Connection>(errand_.host, prompts);
  try {
    connection->await_greeting(leave_.reader.get());
    converse(connection->channel());
    connection->close();
  } catch (const ConnectionLost&) {
    require_wanted();
    was_reached_ = was_reached_ || connection->was_reached();
    return connection->explain_loss();
  }
  update([&] { report_.done = true; });
  return std::nullopt;
}

void Link::converse(Channel& channel) {
  auto opening = errand_.opening;
  // A host that has had the job and now lacks it has lost it, and must not run it again.
  opening.brings_job = errand_.parcel != nullptr && (!report().state || report().is(Stage::absent));
  channel.send(Frame::packed(Kind::open, opening));
  std::optional<HostState> state;
  std::optional<Mirror> mirror;
  Json orders_sent = Orders{};
  for (bool complete = false; !complete;) {
    std::array<char, 64> pokes{};
    wake_.read(pokes);
    if (state && state->stage != Stage::absent) {
      const auto orders = [&] {
        const std::lock_guard lock(mutex_);
        return Json(orders_);
      }();
      if (orders != std::exchange(orders_sent, orders))
        channel.send(Frame::packed(Kind::orders, orders));
    }
    std::optional<Frame> frame;
    try {
      frame = channel.receive(std::numeric_limits<double>::infinity(), wake_.reader.get());
    } catch (const Error&) {
      if (state && state->stage == Stage::absent) update([&] { committed_ = false; });
      throw;
    }
    if (!frame) continue;
    if (frame->kind == Kind::state) {
      take_state(*frame);
      state = report().state;
      if (state->stage == Stage::absent && !opening.brings_job) throw nonsense_from_other_end();
      if (state->stage == Stage::absent) send_job(channel);
      if (state->stage == Stage::started && !mirror) begin_mirror(channel, mirror);
      complete = state->over && !mirror;
    } else if (frame->kind == Kind::setup_output) {
      take_setup_output(*frame);
    } else if (!mirror) {
      throw nonsense_from_other_end();
    } else if (const auto news = mirror->take(*frame); news != Mirror::News::none) {
      complete = news == Mirror::News::complete;
      update([&] { report_.caught_up = report_.logs_are_current = true; });
    }
  }
  if (mirror && !mirror->mismatches().empty())
    update([&] {
      notes_.push_back("its own copy does not match its manifest: " +
                       list_briefly(mirror->mismatches()));
    });
  if (errand_.mirror)
    channel.send({.kind = Kind::release, .number = errand_.job.interruption.empty() ? 0U : 1U});
}

void Link::send_job(Channel& channel) {
  // The host lacks it, whatever an earlier connection sent.
  update([&] { committed_ = false; });
  const auto commit = [&] {
    update([&] {
      if (orders_.stop) throw StoppedEarly();
      committed_ = true;
    });
  };
  errand_.parcel->offer(channel);
  if (errand_.host) files_sent_ += errand_.parcel->send_wanted(channel);
  const bool sends_dossier = errand_.host && errand_.job.resume;
  if (!sends_dossier) commit();
  channel.send(Frame::packed(Kind::start, errand_.job));
  if (!sends_dossier) return;
  Sender sender(channel, errand_.mirror.value(), receive_inventory(channel), Sender::Links::sent);
  if (errand_.job.has_bucket()) sender.leave_out_weights(errand_.mirror->root / kElsewhereFile);
  sender.pass(Sender::Pass::last, [&] {
    if (channel.receive(0)) throw nonsense_from_other_end();
  });
  commit();
  channel.send({Kind::end});
}

void Link::take_state(const Frame& frame) {
  const auto state = frame.json().get<HostState>();
  update([&] {
    if (!state.remark.empty() && (!report_.state || report_.state->remark != state.remark))
      notes_.push_back(state.remark);
    report_.state = state;
    report_.lost.reset();
    if (state.stage != Stage::absent) committed_ = true;
    if (state.stage != Stage::absent && files_sent_ > 0)
      notes_.push_back(fmt::format("sent {} file(s)", std::exchange(files_sent_, 0)));
    if (state.over && state.stage == Stage::started && !state.error.empty())
      notes_.push_back(state.error);
    // A launcher that was killed could not say so.
    const bool died = state.over && !state.completed && !state.trouble_age_s;
    report_.state->failed = state.failed || died;
    if (!report_.trouble_at && (died || state.trouble_age_s))
      report_.trouble_at = monotonic_s() - state.trouble_age_s.value_or(0);
  });
}

void Link::take_setup_output(const Frame& frame) {
  update([&] {
    const auto known = setup_output_.size();
    if (frame.number <= known && known - frame.number < frame.body.size() &&
        known < kMostSetupBytes)
      setup_output_.append(frame.body, known - frame.number);
  });
}

void Link::begin_mirror(Channel& channel, std::optional<Mirror>& mirror) {
  const bool opens = errand_.parcel != nullptr && !std::exchange(anticipated_, true);
  if (opens && errand_.mirror) anticipate_opening(errand_.mirror->root, errand_.parcel->plan());
  update([&] { report_.logs_are_current = report_.logs_are_current || opens; });
  if (errand_.mirror) mirror.emplace(channel, *errand_.mirror);
}

}  // namespace tpu_run
