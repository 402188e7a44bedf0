#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "tpu_run/report/story.hpp"

namespace tpu_run::report {

/// "1,200".
std::string whole(double number);
/// "1 step", "1,200 steps".
std::string counted(double number, std::string_view noun);
/// To four digits: "0.001234", "1,234", "1.2e-07", "NaN".
std::string rounded(double number);
/// "$1,200.00", and "<$0.01" for what would read as nothing.
std::string money(double dollars);
/// "12ms", "3m05s".
std::string duration(double seconds);
/// "timed out".
std::string in_words(Status status);
/// "tpu (4 × v6e)", with a doubt where the platform is only what was asked for.
std::string where_it_ran(const Story& story);

}  // namespace tpu_run::report
