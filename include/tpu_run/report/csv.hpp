#pragma once

#include "tpu_run/report/story.hpp"

namespace tpu_run::report {

constexpr const char* kFirstColumns = "run,attempt,step";

/// One row for each step of each run. Where steps were made again, the later attempt's count.
std::string to_csv(const std::vector<Story>& stories);

}  // namespace tpu_run::report
