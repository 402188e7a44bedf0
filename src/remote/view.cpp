#include "tpu_run/remote/view.hpp"

#include "tpu_run/dossier/checkpoint.hpp"
#include "tpu_run/dossier/dossier.hpp"
#include "tpu_run/dossier/event_log.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run {
namespace {

constexpr double kProgressEveryS = 0.25;

}  // namespace

void View::show_setup(const std::string& host, std::string_view bytes) {
  setup_lines_.feed(bytes, [&](std::string_view line, bool /*too_long*/) {
    note(fmt::format("setup on {}: {}", host, line));
  });
}

void View::show_output() {
  for (auto* log : {&out_, &err_})
    log->look([&](int fd, std::uint64_t from, std::uint64_t to) { console_.echo(fd, from, to); });
}

void View::show_progress() {
  const double now = monotonic_s();
  if (now < next_progress_at_) return;
  next_progress_at_ = now + kProgressEveryS;
  try {
    const auto recent = read_recent_events(root_ / kEventsFile);
    if (!recent.highest_step || !recent.last_time) return;
    const auto step = *recent.highest_step;
    Progress progress{step, Dossier(root_).stored_run().target_step, recent.last_loss,
                      newest_checkpoint_step(root_)};
    // By the host's clock, since events reach us in bursts.
    if (!first_step_ || step < first_step_->second) first_step_ = {*recent.last_time, step};
    if (const double passed = *recent.last_time - first_step_->first; passed > 0)
      progress.steps_per_s = static_cast<double>(step - first_step_->second) / passed;
    console_.show(progress);
  } catch (const Error&) {
    return;  // The mirror is replacing a file at this moment.
  }
}

}  // namespace tpu_run
