#include <algorithm>

#include "tpu_run/report/chart.hpp"
#include "tpu_run/report/sections.hpp"
#include "tpu_run/report/wording.hpp"

namespace tpu_run::report {
namespace {

constexpr std::size_t kMostOtherCharts = 9;
// Redone steps can overlap without limit, so only the last attempts show theirs.
constexpr std::size_t kMostRedoneLines = 8;
constexpr std::size_t kMostSavesMarked = 2000;

void add_marks(std::vector<Chart::Mark>& marks, std::size_t run, const Attempt& attempt) {
  const auto& record = attempt.run;
  const auto stride = attempt.saves.size() / kMostSavesMarked + 1;
  for (std::size_t i = 0; i < attempt.saves.size(); i += stride)
    marks.push_back({"save", run, attempt.saves[i], "saved at step " + whole(attempt.saves[i])});
  const auto start = static_cast<double>(record.resume_step);
  if (record.attempt > 1 && !record.sealed_only)
    marks.push_back({"restart", run, start,
                     fmt::format("attempt {} began at step {}", record.attempt, whole(start))});
  const auto end = static_cast<double>(attempt.tally.reached_step.value_or(record.resume_step));
  if (record.status == Status::preempted)
    marks.push_back({"preemption", run, end, "preempted after step " + whole(end)});
}

/// What all the charts share.
Chart blank_chart(const Stories& stories) {
  Chart chart;
  for (std::size_t run = 0; run < stories.size(); ++run) {
    for (const auto& attempt : stories[run].attempts) {
      add_marks(chart.marks, run, attempt);
      chart.last_step =
          std::max(chart.last_step, static_cast<double>(attempt.tally.reached_step.value_or(0)));
    }
  }
  return chart;
}

using Pick = std::function<const Series&(const Attempt&)>;

Html draw_series(Chart chart, std::string title, const Stories& stories, const Pick& pick) {
  chart.title = std::move(title);
  for (std::size_t run = 0; run < stories.size(); ++run) {
    auto later = stories[run].attempts.size();
    for (const auto& attempt : stories[run].attempts) {
      const auto& series = pick(attempt);
      const auto kept = attempt.kept(series);
      if (!kept.empty()) chart.lines.push_back({run, kept});
      if (--later > kMostRedoneLines || kept.size() == series.size()) continue;
      chart.lines.push_back(
          {run, std::span(series).subspan(std::max<std::size_t>(kept.size(), 1) - 1), true});
    }
  }
  return chart.lines.empty() ? Html{} : draw(chart);
}

Html draw_metric(const Chart& blank, const std::string& name, const Stories& stories) {
  return draw_series(blank, name, stories, [&](const Attempt& attempt) -> const Series& {
    return attempt.metrics.of(name);
  });
}

Html draw_rate(Chart chart, const Stories& stories) {
  std::map<const Attempt*, Series> rates;
  chart.from_zero = true;
  return draw_series(chart, "steps a second", stories,
                     [&](const Attempt& attempt) -> const Series& {
                       return rates[&attempt] = attempt.pace.rates();
                     });
}

Html legend(const Stories& stories, const Html& charts) {
  Html items;
  for (std::size_t run = 0; stories.size() > 1 && run < stories.size(); ++run)
    items += html("<li>{}</li>", run_name(stories, run));
  for (const auto& [kind, sign, meaning] : {std::tuple{"save", "<i class=\"save", "save"},
                                            {"restart", "<i class=\"restart", "restart"},
                                            {"preemption", "<i class=\"preemption", "preemption"},
                                            {"not-finite", "<i class=\"not-", "NaN or infinite"},
                                            {"redone", " redone\"><path", "lost, and redone"}}) {
    if (contains(charts.markup, sign))
      items += html(R"(<li><i class="{}"></i>{}</li>)", kind, meaning);
  }
  return html(R"(<ul class="legend">{}</ul>)", items);
}

}  // namespace

Html curves_section(const Stories& stories) {
  const auto blank = blank_chart(stories);
  auto names = metric_names(stories);
  auto first = draw_metric(blank, "loss", stories);
  first += draw_rate(blank, stories);
  std::erase_if(names, [](const std::string& name) {
    return name == "loss" || name == "examples" || name == "worker_time";
  });
  Html others;
  for (std::size_t i = 0; i < std::min(names.size(), kMostOtherCharts); ++i)
    others += draw_metric(blank, names[i], stories);
  if (first.empty() && others.empty())
    return section("curves", "Loss and rate",
                   html(R"(<p class="note">No metrics were reported. The config's <code>metrics)"
                        "</code> reads them from a job's output.</p>"));
  const auto charts =
      html(R"(<div class="charts">{}</div><div class="charts small">{}</div>)", first, others);
  const auto rest = names.size() > kMostOtherCharts
                        ? html(R"(<p class="note"><code>report --csv</code> has {}.</p>)",
                               counted(names.size() - kMostOtherCharts, "more metric"))
                        : Html{};
  return section("curves", "Loss and rate", html("{}{}{}", legend(stories, charts), charts, rest));
}

}  // namespace tpu_run::report
