#pragma once

#include "tpu_run/report/html.hpp"
#include "tpu_run/report/story.hpp"

namespace tpu_run::report {

using Stories = std::vector<Story>;

// The parts of the page, in its order. Each is empty if it has nothing to show.
Html claims_section(const Stories& stories);
Html curves_section(const Stories& stories);
Html spending_section(const Stories& stories);
Html attempts_section(const Stories& stories);
Html settings_section(const Stories& stories);
Html commands_section(const Stories& stories);

Html section(std::string_view id, std::string_view title, const Html& body);
/// A run's name, after a dot of its colour.
Html run_name(const Stories& stories, std::size_t run);
/// `part` of each run, under the run's name if there are several.
Html for_each_run(const Stories& stories, Html (*part)(const Story&));
Html status_badge(Status status);

}  // namespace tpu_run::report
