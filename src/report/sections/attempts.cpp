#include <re2/re2.h>

#include <algorithm>

#include "tpu_run/report/sections.hpp"
#include "tpu_run/report/wording.hpp"

namespace tpu_run::report {
namespace {

constexpr std::size_t kFirstListed = 3;
constexpr std::size_t kLastListed = 9;
constexpr std::size_t kLogLines = 25;

Html row(const Attempt& attempt) {
  const auto& run = attempt.run;
  const auto reached = attempt.tally.reached_step;
  auto notes = run.environment_changes.empty()
                   ? Strings{}
                   : Strings{"changed: " + list_briefly(run.environment_changes, 3)};
  if (!run.reason.empty()) notes.insert(notes.begin(), run.reason);
  return html(R"(<tr><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td><td>{}</td></tr>)",
              run.attempt, status_badge(run.status), run.platform,
              reached ? fmt::format("{}–{}", whole(run.resume_step), whole(*reached)) : "none",
              duration(attempt.wall_s()), join(notes, "; "));
}

Html table(const std::vector<Attempt>& attempts) {
  Html rows;
  for (std::size_t i = 0; i < attempts.size(); ++i) {
    if (i < kFirstListed || i + kLastListed >= attempts.size()) {
      rows += row(attempts[i]);
    } else if (i == kFirstListed) {
      rows += html(R"(<tr><td colspan="6">{}</td></tr>)",
                   counted(attempts.size() - kFirstListed - kLastListed, "more attempt"));
    }
  }
  return html(R"(<table class="attempts"><tr><th>#</th><th>Result</th><th>On</th><th>Steps</th>)"
              "<th>Time</th><th>Notes</th></tr>{}</table>",
              rows);
}

/// As a terminal would have left it: no colours, and of a progress bar only its last state.
Html last_lines(std::string log) {
  static const RE2 kEscapes(R"(\x1b\[[0-9;?]*[A-Za-z])", RE2::Latin1);
  RE2::GlobalReplace(&log, kEscapes, "");
  const auto lines = split(log.substr(0, log.find_last_not_of(" \r\n") + 1), '\n');
  Html text;
  for (auto i = lines.size() - std::min(lines.size(), kLogLines); i < lines.size(); ++i) {
    const auto line = lines[i].substr(0, lines[i].find_last_not_of('\r') + 1);
    text += html("{}\n", line.substr(line.rfind('\r') + 1));
  }
  return text;
}

/// The last attempt that went wrong. One that a later attempt made good is folded away.
Html failure(const Story& story) {
  const auto found =
      std::find_if(story.attempts.rbegin(), story.attempts.rend(),
                   [](const Attempt& attempt) { return attempt.run.status != Status::completed; });
  if (found == story.attempts.rend()) return {};
  const auto& run = found->run;
  const bool is_last = found == story.attempts.rbegin();
  const auto log = last_lines(found->log_tail);
  auto hint = is_last && !run.hint.empty() ? html(R"(<p class="note">{}</p>)", run.hint) : Html{};
  if (log.empty()) return hint;
  return html(
      R"({}<details{}><summary>The end of {} in attempt {}</summary><pre>{}</pre></details>)", hint,
      is_last ? " open" : "", found->log_name, run.attempt, log);
}

Html attempts(const Story& story) {
  if (story.attempts.size() == 1 && story.run().status == Status::completed) return {};
  return html("{}{}", table(story.attempts), failure(story));
}

}  // namespace

Html attempts_section(const Stories& stories) {
  return section("attempts", "Attempts", for_each_run(stories, attempts));
}

}  // namespace tpu_run::report
