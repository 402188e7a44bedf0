#pragma once

#include <string_view>

#include "tpu_run/os/file.hpp"

namespace tpu_run::cli {

/// Writes a file that the user named, whole or not at all, or stdout for "-". Throws Error for a
/// folder, or a place inside a dossier.
void write_document(const fs::path& path, std::string_view text);

}  // namespace tpu_run::cli
