#include "tpu_run/report/page.hpp"

#include "tpu_run/os/clock.hpp"
#include "tpu_run/report/chart.hpp"
#include "tpu_run/report/sections.hpp"
#include "tpu_run/report/wording.hpp"
#include "tpu_run/workers/embedded.hpp"

namespace tpu_run::report {

Html section(std::string_view id, std::string_view title, const Html& body) {
  if (body.empty()) return {};
  return html("<section id=\"{}\"><h2>{}</h2>\n{}</section>\n", id, title, body);
}

Html run_name(const Stories& stories, std::size_t run) {
  return html(R"(<span class="name {}">{}</span>)", run_class(run), stories[run].label);
}

Html for_each_run(const Stories& stories, Html (*part)(const Story&)) {
  if (stories.size() == 1) return part(stories.front());
  Html parts;
  for (std::size_t run = 0; run < stories.size(); ++run) {
    if (const auto body = part(stories[run]); !body.empty())
      parts += html("<article><h3>{}</h3>{}</article>\n", run_name(stories, run), body);
  }
  return parts.empty() ? parts : html(R"(<div class="runs">{}</div>)", parts);
}

Html status_badge(Status status) {
  const bool is_neutral =
      status == Status::running || status == Status::stopped || status == Status::preempted;
  return html(R"(<span class="badge {}">{}</span>)",
              status == Status::completed ? "proven"
              : is_neutral                ? "pending"
                                          : "failed",
              in_words(status));
}

std::string to_page(const Stories& stories) {
  Strings labels;
  for (const auto& story : stories) labels.push_back(story.label);
  Html sections;
  for (const auto make : {claims_section, curves_section, spending_section, attempts_section,
                          settings_section, commands_section})
    sections += make(stories);
  return html(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0} · tpu-run report</title>
<style>
{1}</style></head>
<body><main><h1>{0}</h1>
{2}<footer>Made by tpu-run {3} on {4}. This page is no evidence by itself: verify the dossier.</footer>
</main></body></html>
)",
              list_briefly(labels), Html{std::string(embedded_files().at("page.css"))}, sections,
              TPU_RUN_VERSION, format_utc(unix_time_s(), "%Y-%m-%d"))
      .markup;
}

}  // namespace tpu_run::report
