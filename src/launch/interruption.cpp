#include "tpu_run/launch/interruption.hpp"

#include <algorithm>

#include "tpu_run/launch/checkpoints/names.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {
namespace {

using Action = Interrupter::Action;
using Kind = Event::Kind;

// Enough to finish a step and save. A job that goes on would leave nothing for the resume to run.
constexpr int kEventsAllowedWhileStopping = 3;

}  // namespace

const std::map<std::string, Interruption>& interruptions_by_name() {
  static const std::map<std::string, Interruption> kNames{
      {"none", Interruption::none},
      {"kill-after-save", Interruption::kill_after_save},
      {"kill-during-save", Interruption::kill_during_save},
      {"term", Interruption::term},
      {"timeout", Interruption::timeout}};
  return kNames;
}

std::string to_string(Interruption interruption) {
  const auto& names = interruptions_by_name();
  return std::find_if(names.begin(), names.end(),
                      [&](const auto& entry) { return entry.second == interruption; })
      ->first;
}

Action Interrupter::on_event(const Event& event) {
  if (kind_ == Interruption::none ||
      (event.kind != Kind::progress && event.kind != Kind::checkpoint))
    return Action::carry_on;
  if (stopping_) return while_stopping(event);
  const bool advanced = event.step > saved_step_;
  if (event.kind == Kind::progress) {
    reports_progress_ = true;
    const bool due = (kind_ == Interruption::term || kind_ == Interruption::timeout) &&
                     saved_step_ > 0 && advanced && !is_early(event);
    if (!due) return Action::carry_on;
    return stop();
  }
  if (!advanced) return Action::carry_on;
  if (kind_ == Interruption::kill_after_save) return Action::kill;
  const bool had_saved = saved_step_ > 0;
  // An inline state is saved by its event, so losing that is a kill during the save.
  if (had_saved && (kind_ == Interruption::kill_during_save || (target_ && event.step >= target_)))
    return Action::kill_and_drop_event;
  saved_step_ = event.step.value_or(0);
  return kind_ == Interruption::kill_during_save || reports_progress_ ? Action::carry_on : stop();
}

Action Interrupter::on_touch(const Lockstep::Touch& touch) {
  if (saved_step_ == 0 || stopping_ || touch.finished || !may_be_a_save(touch.path))
    return Action::carry_on;
  if (kind_ == Interruption::kill_during_save) return Action::kill;
  // For a job that reports no steps, this is the only sign that it has moved on.
  return (kind_ == Interruption::term || kind_ == Interruption::timeout) && !reports_progress_
             ? stop()
             : Action::carry_on;
}

Action Interrupter::while_stopping(const Event& event) {
  const bool too_far =
      ++events_while_stopping_ > kEventsAllowedWhileStopping || (target_ && event.step >= target_);
  return too_far ? Action::kill_and_drop_event : Action::carry_on;
}

// The timeout comes late, so that one resume follows whatever changes midway, such as a step decay.
bool Interrupter::is_early(const Event& event) const {
  return kind_ == Interruption::timeout && target_ && event.step < *target_ - 2;
}

bool Interrupter::may_be_a_save(const fs::path& path) const {
  // The last save's name, with any numbers in it, says what the next will be called.
  const auto shape_of = [](const fs::path& any) {
    return any.empty() ? "" : NumberedName(any.begin()->string()).shape;
  };
  const std::string name = path.filename();
  const bool is_sibling = shape_of(path) == shape_of(saved_path_) && !contains(name, "tfevents") &&
                          !name.ends_with(".log");
  return is_sibling || is_temporary_name(path.begin()->string()) || is_temporary_name(name) ||
         looks_like_a_save(name);
}

Action Interrupter::stop() {
  stopping_ = true;
  return Action::stop;
}

}  // namespace tpu_run
