#pragma once

#include "tpu_run/report/story.hpp"

namespace tpu_run::report {

/// One HTML page that needs no other file, and holds no script.
std::string to_page(const std::vector<Story>& stories);

}  // namespace tpu_run::report
