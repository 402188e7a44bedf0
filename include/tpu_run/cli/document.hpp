#pragma once

#include <string_view>

#include "tpu_run/os/file.hpp"

namespace tpu_run::cli {

/// Writes a file that the user named, whole or not at all, or stdout for "-". Throws Error for a
/// folder, a place inside a dossier, or a file with other text. One that has `own_mark` near its
/// start is an earlier such document, and is replaced.
void write_document(const fs::path& path, std::string_view text, std::string_view own_mark = {});

}  // namespace tpu_run::cli
