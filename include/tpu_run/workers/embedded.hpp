#pragma once

#include <map>
#include <string_view>

namespace tpu_run {

using EmbeddedFiles = std::map<std::string_view, std::string_view>;

/// The text of each file in src/workers/python, and of the guard and the catalogue in src/cloud, by
/// name. The build generates the definition.
const EmbeddedFiles& embedded_files();

}  // namespace tpu_run
