#include "tpu_run/launch/event_intake.hpp"

#include <algorithm>

namespace tpu_run {

EventIntake::EventIntake(const Plan& plan, EventWriter& writer, Committer& committer,
                         Console& console, Listener listener)
    : plan_(plan),
      writer_(writer),
      committer_(committer),
      console_(console),
      listener_(std::move(listener)),
      mask_(plan.secrets) {
  if (plan.config.layout.empty() || bucket_saves() != nullptr) return;
  layout_.emplace(plan.config.layout, plan.root / kCheckpointsFolder,
                  plan.counting.checkpoint_offset,
                  plan.restored() != nullptr ? std::optional(plan.resume_step()) : std::nullopt);
}

BucketSaves* EventIntake::bucket_saves() const {
  return plan_.assignment ? plan_.assignment->bucket_saves.get() : nullptr;
}

void EventIntake::take_bytes(std::string_view bytes) {
  lines_.feed(mask_.feed(bytes),
              [&](std::string_view line, bool too_long) { take_line(line, too_long); });
}

void EventIntake::end() { take_bytes("\n"); }

void EventIntake::take_line(std::string_view line, bool too_long) {
  if (too_long) return reject(line, "it is too long (the limit is 4 MiB)");
  if (trim(line).empty()) return;
  const auto [event, problem] = parse_worker_event(line, repaired_);
  if (!problem.empty()) return reject(line, problem);
  if (event.kind == Event::Kind::checkpoint && !event.has_state && !event.has_path) {
    return reject(line, R"(a checkpoint needs a "state" object or a "path")");
  }
  if (event.has_state && contains(line, kMask) &&
      contains(compact_json(member(event.json(), "state")), kMask)) {
    return reject(line, "its state holds a secret, and a masked state could not be restored");
  }
  record(event);
}

void EventIntake::take_reading(const metrics::Reading& reading) {
  if (writer_.tally().own_progress) return;
  auto line =
      fmt::format(R"({{"event":"progress","step":{},"inferred_from":"output")", reading.step);
  for (const auto& [name, value] : reading.values) {
    if (name == "event" || name == "step") continue;
    line.append(",")
        .append(compact_json(name))
        .append(":")
        .append(compact_json(json_number(value)));
  }
  take_line(line += '}', false);
}

void EventIntake::scan_layout(LayoutWatcher::Signs signs) {
  signs.target = plan_.config.steps;
  if (bucket_saves() != nullptr && !plan_.follows_leader()) {
    for (const auto& line : bucket_saves()->take_events(signs)) take_line(line, false);
  }
  if (!layout_ || reports_own_saves_) return;
  for (const auto& [step, paths] : layout_->newly_finished(signs)) {
    const auto line = compact_json({{"event", "checkpoint"},
                                    {"step", step},
                                    {"path", paths.front()},
                                    {"inferred_from", "layout"}});
    record(parse_event(line).event, paths);
  }
}

void EventIntake::record(const Event& event, const Strings& paths) {
  if (!listener_.admit(event)) return;
  const bool was_finite = !writer_.tally().first_non_finite_step;
  writer_.add(event);
  if (was_finite && writer_.tally().first_non_finite_step) {
    console_.warn(fmt::format("the loss is not finite at step {}", event.step.value_or(0)));
  }
  if (event.kind == Event::Kind::checkpoint && !plan_.follows_leader())
    note_checkpoint(event, paths);
  listener_.recorded(event);
}

void EventIntake::note_checkpoint(const Event& event, const Strings& paths) {
  const auto step = event.step.value_or(0);
  reports_own_saves_ = reports_own_saves_ || paths.empty();
  if (!event.has_path) {
    if (inline_saves_.size() >= 2 && !inline_saves_.end()[-2].is_landmark)
      inline_saves_.erase(inline_saves_.end() - 2);
    const SavedStep saved{step,
                          std::exchange(last_inline_step_, step).value_or(plan_.resume_step())};
    const auto* pact = plan_.assignment ? plan_.assignment->save_pact : nullptr;
    inline_saves_.push_back(
        {saved, std::string(event.text), pact != nullptr && pact->is_landmark(saved)});
    return;
  }
  auto fields = event.json();
  if (bucket_saves() != nullptr) return bucket_saves()->take_report(step, fields);
  const auto own_paths = paths.empty() ? Strings{json_text(fields["path"])} : paths;
  auto save = inspect(event.text, step, own_paths);
  if (!save) return;
  if (paths.empty() && step == last_save_.step) {
    last_save_.paths.push_back(own_paths.front());
    joining_event_ = event.text;
    return;
  }
  join_last_save();
  last_save_ = {step, own_paths};
  // A layout's names are never used twice.
  if (!paths.empty()) save->checkpoint.copied = false;
  queue(std::move(*save), std::move(fields["leaves"]));
}

std::optional<ReportedSave> EventIntake::inspect(std::string_view event, std::int64_t step,
                                                 const Strings& paths) {
  try {
    return inspect_save(plan_.root, step, paths);
  } catch (const UnusableSave& unusable) {
    reject(event,
           fmt::format("the checkpoint of step {} does not count: {}", step, unusable.what()));
    return std::nullopt;
  }
}

void EventIntake::join_last_save() {
  if (joining_event_.empty()) return;
  const auto event = std::exchange(joining_event_, {});
  // The first stays first, since the checkpoint is restored by it.
  auto& paths = last_save_.paths;
  std::sort(paths.begin() + 1, paths.end());
  paths.erase(std::unique(paths.begin(), paths.end()), paths.end());
  if (auto save = inspect(event, last_save_.step, paths))
    queue(std::move(*save), member(Json::parse(event), "leaves"));
}

void EventIntake::queue(ReportedSave save, Json leaves) {
  save.checkpoint.leaves = std::move(leaves);
  std::erase_if(file_saves_, [&](const ReportedSave& earlier) {
    return earlier.checkpoint.path == save.checkpoint.path;
  });
  file_saves_.push_back(std::move(save));
}

void EventIntake::flush(double last_event_at) {
  join_last_save();
  auto inline_saves = std::exchange(inline_saves_, {});
  auto file_saves = std::exchange(file_saves_, {});
  writer_.flush();
  for (auto& save : inline_saves) committer_.submit_inline(std::move(save));
  for (auto& save : file_saves) {
    // Written after the job's last word, a path that it reuses already holds a later step.
    const auto is_later = [&](const auto& file) {
      return file.second.modified_s() > last_event_at;
    };
    if (save.checkpoint.copied && std::any_of(save.stamps.begin(), save.stamps.end(), is_later)) {
      console_.warn(fmt::format(
          "the checkpoint of step {} does not count: the job wrote again to {} before it was safe",
          save.checkpoint.step, save.checkpoint.path));
    } else {
      committer_.submit_files(std::move(save));
    }
  }
}

void EventIntake::reject(std::string_view line, std::string_view problem) {
  writer_.add_bad(line, problem);
  console_.warn(fmt::format("a bad event line is kept in {}: {}", kBadEventsFile, problem));
}

}  // namespace tpu_run
