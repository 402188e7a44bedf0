#include "tpu_run/report/story.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "tpu_run/dossier/dossier.hpp"
#include "tpu_run/dossier/event_log.hpp"
#include "tpu_run/dossier/slice.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run::report {
namespace {

constexpr std::size_t kLogTailBytes = 16U << 10U;

class StoryReader {
 public:
  explicit StoryReader(const fs::path& root)
      : dossier_(root), real_root_(fs::canonical(root)), story_{.root = root} {
    story_.label = real_root_.filename();
  }

  Story read() {
    RunRecord last{.status = Status::failed, .reason = "its record cannot be read"};
    with_file(story_.root / kRunFile, [&](const fs::path&) { last = dossier_.observed_run(); });
    for (const auto& name : list_names(story_.root / kHistoryFolder)) {
      const auto folder = story_.root / kHistoryFolder / name;
      if (!name.starts_with("attempt-") || name == attempt_name(last.attempt)) continue;
      with_file(folder / kRunFile, [&](const fs::path&) {
        add_attempt({.run = Dossier(folder).stored_run()},
                    [&](const char* file) { return folder / file; });
      });
    }
    std::ranges::stable_sort(story_.attempts, {},
                             [](const Attempt& attempt) { return attempt.run.attempt; });
    add_attempt(verify(last), [&](const char* file) { return dossier_.attempt_file(last, file); });
    mark_redone_steps();
    with_file(story_.root / kConfigFile,
              [&](const fs::path& path) { story_.config = read_json_object(path); });
    with_file(story_.root / kCloudFolder / kLedgerFile, [&](const fs::path& path) {
      if (auto ledger = read_ledger(path); !ledger.leases.empty())
        story_.rental = std::move(ledger);
    });
    return std::move(story_);
  }

 private:
  /// A stranger's link must not put the reader's own files on a page that may be sent on.
  [[nodiscard]] bool is_own(const fs::path& path) const {
    std::error_code unreadable;
    return fs::is_regular_file(path, unreadable) && is_below(fs::canonical(path), real_root_);
  }

  void with_file(const fs::path& path, const std::function<void(const fs::path&)>& read) {
    try {
      if (!fs::exists(path)) return;
      if (!is_own(path)) throw Error(path.string() + " is no file of the dossier's own", "");
      read(path);
    } catch (const std::exception& exception) {
      story_.problems.emplace_back(as_error(exception).what());
    }
  }

  /// Returns the last attempt, with those of its events that verifying has read.
  Attempt verify(const RunRecord& last) {
    Attempt attempt{.run = last};
    EventSink sink;
    if (is_own(story_.root / kEventsFile)) sink = std::bind_front(&Attempt::add, &attempt);
    story_.verification = verify_dossier(story_.root, std::nullopt, sink);
    return attempt;
  }

  void add_attempt(Attempt begun, const std::function<fs::path(const char*)>& locate) {
    auto& attempt = story_.attempts.emplace_back(std::move(begun));
    with_file(locate(kEnvironmentFile),
              [&](const fs::path& path) { attempt.environment = read_json_object(path); });
    if (attempt.tally.events == 0)
      with_file(locate(kEventsFile), [&](const fs::path& path) {
        note(attempt, read_event_log(path, std::bind_front(&Attempt::add, &attempt)).damage);
      });
    attempt.metrics.finish();
    if (attempt.metrics.has_too_many_names())
      note(attempt, fmt::format("only its first {} metrics were read", Metrics::kMostNames));
    if (attempt.run.status == Status::completed) return;
    for (const auto* log : {kStderrFile, kStdoutFile, kSetupFile}) {
      if (!trim(attempt.log_tail).empty()) break;
      attempt.log_name = log;
      with_file(locate(log),
                [&](const fs::path& path) { attempt.log_tail = read_tail(path, kLogTailBytes); });
    }
  }

  void note(const Attempt& attempt, const std::string& problem) {
    if (!problem.empty())
      story_.problems.push_back(fmt::format("attempt {}: {}", attempt.run.attempt, problem));
  }

  void mark_redone_steps() {
    auto until = std::numeric_limits<double>::infinity();
    for (auto& attempt : std::views::reverse(story_.attempts)) {
      attempt.lasted_until = until;
      const auto resumed = static_cast<double>(attempt.run.resume_step);
      // A job that counts from zero reports again the step that it resumed from.
      for (const auto& [name, series] : attempt.metrics.all())
        until = std::min({until, resumed, series.front().step - 1});
    }
  }

  Dossier dossier_;
  fs::path real_root_;
  Story story_;
};

}  // namespace

void Attempt::add(const Event& event) {
  tally.add(event);
  pace.add(event);
  if (event.kind == Event::Kind::progress) metrics.add(event);
  if (event.kind == Event::Kind::checkpoint)
    saves.push_back(static_cast<double>(event.step.value_or(0)));
}

double Attempt::wall_s() const {
  const double until_last_event =
      run.opened_at > 0 ? tally.last_time.value_or(0) - run.opened_at : 0;
  return std::max(run.wall_s.value_or(until_last_event), 0.0);
}

std::span<const Point> Attempt::kept(const Series& series) const {
  return {series.begin(), std::ranges::upper_bound(series, lasted_until, {}, &Point::step)};
}

std::string Attempt::hardware() const {
  std::string model;
  std::size_t count = 0;
  for (const auto& chip : member(environment, "accelerators")) {
    if (member(chip, "platform") != run.platform) continue;
    model = json_text(member(chip, "model"));
    ++count;
  }
  const auto& processor = member(member(environment, "cpu"), "model");
  auto text = count > 0               ? fmt::format("{} × {}", count, model)
              : processor.is_string() ? json_text(processor)
                                      : "";
  if (const auto slice = slice_in(environment))
    text += slice->rehearsed ? fmt::format(", as {} hosts of one machine", slice->hosts.size())
                             : fmt::format(", on each of {} hosts", slice->hosts.size());
  return text.starts_with(", ") ? text.substr(2) : text;
}

const Attempt& Story::last_job() const {
  const auto found = std::find_if(attempts.rbegin(), attempts.rend(),
                                  [](const Attempt& attempt) { return !attempt.run.sealed_only; });
  return found == attempts.rend() ? attempts.back() : *found;
}

bool Story::is_proven(std::string_view claim) const {
  return verification.claim(claim).status == Claim::Status::proven;
}

bool Story::is_damaged() const {
  return verification.claim("integrity").status == Claim::Status::failed;
}

std::optional<std::int64_t> Story::reached_step() const {
  for (const auto& attempt : std::views::reverse(attempts)) {
    if (attempt.tally.reached_step) return attempt.tally.reached_step;
  }
  return std::nullopt;
}

std::optional<double> Story::last_value(std::string_view metric) const {
  for (const auto& attempt : std::views::reverse(attempts)) {
    if (const auto points = attempt.kept(attempt.metrics.of(metric)); !points.empty())
      return points.back().value;
  }
  return std::nullopt;
}

fs::path shown_path(const Story& story) {
  if (!story.verification.publication) return story.root;
  const auto real = fs::canonical(story.root);
  return is_below(real, fs::current_path()) ? fs::proximate(real) : real.filename();
}

Story read_story(const fs::path& root) { return StoryReader(root).read(); }

std::vector<Story> read_stories(const Strings& roots) {
  std::vector<Story> stories;
  std::multiset<std::string> labels;
  for (const auto& root : roots) labels.insert(stories.emplace_back(read_story(root)).label);
  for (auto& story : stories) {
    if (labels.count(story.label) > 1) story.label = shown_path(story);
  }
  return stories;
}

Strings metric_names(const std::vector<Story>& stories) {
  std::set<std::string> found;
  for (const auto& story : stories) {
    for (const auto& attempt : story.attempts) {
      for (const auto& [name, series] : attempt.metrics.all()) found.insert(name);
    }
  }
  found.erase("time");
  Strings names(found.begin(), found.end());
  std::ranges::stable_partition(names, [](const std::string& name) { return name == "loss"; });
  return names;
}

}  // namespace tpu_run::report
