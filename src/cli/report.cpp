#include "tpu_run/cli/command.hpp"
#include "tpu_run/cli/document.hpp"
#include "tpu_run/cli/output.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/report/csv.hpp"
#include "tpu_run/report/page.hpp"

namespace tpu_run::cli {
namespace {

/// False if one is damaged.
bool warn_of_damage(const std::vector<report::Story>& stories) {
  bool sound = true;
  for (const auto& story : stories) {
    const auto root = story.root.string();
    if (story.is_damaged()) {
      sound = false;
      log_warning(fmt::format("{} does not verify: {}", root,
                              story.verification.claim("integrity").evidence));
    } else if (!story.problems.empty()) {
      log_warning(fmt::format("in {}, {}", root, list_briefly(story.problems)));
    }
  }
  return sound;
}

/// Beside the first run. In the working folder, it would become part of the next run's source.
std::string default_page(const std::vector<report::Story>& stories) {
  const auto first = fs::canonical(stories.front().root);
  const auto others = stories.size() > 1 ? fmt::format("-and-{}-more", stories.size() - 1) : "";
  return fs::proximate(first.string() + others + ".html");
}

int run(const Arguments& arguments) {
  const bool as_csv =
      arguments.has("--csv") || lower(arguments.get("--output").value_or("")).ends_with(".csv");
  const auto stories = report::read_stories(arguments.all("RUN"));
  const auto path = arguments.get("--output").value_or(as_csv ? "-" : default_page(stories));
  if (path == "-" && arguments.json())
    throw Error("--json needs stdout for itself", "name a file with -o");
  const auto text = as_csv ? report::to_csv(stories) : report::to_page(stories);
  write_document(path, text, as_csv ? report::kFirstColumns : "tpu-run report</title>");
  const bool sound = warn_of_damage(stories);
  if (arguments.json()) {
    print_json({{"file", path}, {"bytes", text.size()}, {"damaged", !sound}});
  } else if (path != "-") {
    print_line(fmt::format("wrote {} ({})", path, human_bytes(text.size())));
  }
  return sound ? kExitYes : kExitNo;
}

}  // namespace

Command report_command() {
  return {"report",
          "Write one HTML page about runs, or their metrics as CSV",
          {{"RUN", "FOLDER", "the dossiers; several are overlaid", true, true},
           {"-o,--output", "FILE", "RUN.html by default, or stdout for --csv; - is stdout"},
           {"--csv", "", "the metrics of every step, with the attempts stitched together"}},
          {"tpu-run report runs/first", "tpu-run report runs/cpu runs/tpu -o both.html",
           "tpu-run report runs/first --csv -o metrics.csv"},
          run};
}

}  // namespace tpu_run::cli
