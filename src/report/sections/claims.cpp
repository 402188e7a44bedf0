#include "tpu_run/os/clock.hpp"
#include "tpu_run/report/sections.hpp"
#include "tpu_run/report/spending.hpp"
#include "tpu_run/report/wording.hpp"

namespace tpu_run::report {
namespace {

constexpr std::size_t kMostNotes = 12;

Html headline(const Story& story) {
  const auto& run = story.run();
  const double opened_at = story.attempts.front().run.opened_at;
  const bool has_date = opened_at > 0 && opened_at < 1e11;
  const bool has_reason = run.status != Status::completed && !run.reason.empty();
  return html(R"(<p class="lead">{} on {}{}{}</p>)", status_badge(run.status), where_it_ran(story),
              has_date ? format_utc(opened_at, " · %Y-%m-%d %H:%M UTC") : "",
              has_reason ? html(R"(<a href="#attempts">{}</a>)", run.reason) : Html{});
}

Html notice(std::string_view kind, std::string_view title, const Strings& lines) {
  Html items;
  for (std::size_t i = 0; i < std::min(lines.size(), kMostNotes); ++i)
    items += html("<li>{}</li>", lines[i]);
  if (lines.size() > kMostNotes) items += html("<li>and {} more</li>", lines.size() - kMostNotes);
  return html(R"(<div class="notice {}"><b>{}</b><ul>{}</ul></div>)", kind, title, items);
}

Html warnings(const Story& story) {
  if (story.is_damaged())
    return notice("failed", "This dossier is damaged or was edited. Trust no figure below.",
                  story.problems);
  if (story.problems.empty()) return {};
  return notice("failed", "Not all of this dossier could be read.", story.problems);
}

Html caveats(const Story& story) {
  Html notices;
  if (!story.run().allowed_changes.empty())
    notices += notice("pending", "The job was changed on the way.", story.run().allowed_changes);
  if (const auto& publication = story.verification.publication)
    notices += notice("pending", "This is a published copy.", publication->describe());
  return notices;
}

Html claims(const Story& story) {
  Html items;
  for (const auto& [name, claim] : story.verification.claims) {
    items += html(R"(<li class="{0}"><b>{1}</b> <em>{0}</em> <span>{2}</span></li>)",
                  to_string(claim.status), name, claim.evidence);
  }
  return html(R"(<ul class="claims">{}</ul>)", items);
}

Html figure(std::string_view name, std::string_view value, std::string_view note) {
  return html("<div><dt>{}</dt><dd>{}</dd><dd>{}</dd></div>", name, value, note);
}

Html loss_figure(const Story& story) {
  const auto loss = story.last_value("loss");
  if (!loss) return {};
  for (const auto& attempt : story.attempts) {
    if (const auto step = attempt.tally.first_non_finite_step)
      return figure("Last loss", rounded(*loss), "first not finite at step " + whole(*step));
  }
  const auto held_out = story.last_job().tally.held_out_mse;
  return figure("Last loss", rounded(*loss), held_out ? "held out: " + rounded(*held_out) : "");
}

Html rate_figure(const Story& story) {
  const auto& job = story.last_job();
  const auto step_s = job.pace.step_s();
  if (!step_s || *step_s <= 0 || job.pace.rates().empty()) return {};
  const double steps = job.pace.last_step() - static_cast<double>(job.run.resume_step);
  const double examples = job.tally.examples.value_or(0) / std::max(steps, 1.0);
  return figure("Steps/s", rounded(1 / *step_s),
                examples > 0 ? rounded(examples / *step_s) + " examples/s" : "");
}

Html figures(const Story& story) {
  const auto spending = spending_of(story, unix_time_s());
  const auto target = story.run().target_step;
  Html all;
  if (const auto step = story.reached_step())
    all += figure("Steps", whole(*step), target ? "of " + whole(*target) : "no target");
  all += loss_figure(story);
  all += rate_figure(story);
  all +=
      figure("Time", duration(spending.seconds.total()), counted(story.run().attempt, "attempt"));
  if (story.rental)
    all += figure("Cost, about", spending.dollars ? money(spending.dollars->total()) : "unknown",
                  story.rental->accelerator);
  return html(R"(<dl class="figures">{}</dl>)", all);
}

Html opening(const Story& story) {
  return html("<div>{}{}</div><div>{}{}</div>{}\n", headline(story), warnings(story), claims(story),
              caveats(story), figures(story));
}

}  // namespace

Html claims_section(const Stories& stories) {
  return section("claims", "Claims", for_each_run(stories, opening));
}

}  // namespace tpu_run::report
