#pragma once

#include <cstdint>

#include "tpu_run/os/file.hpp"
#include "tpu_run/report/publish/masker.hpp"

namespace tpu_run::report {

enum class Form : std::uint8_t {
  text,
  /// One of our JSON files, which must stay JSON.
  record,
  /// The same, with a record on each line.
  record_lines
};

/// Copies a file with its names masked, and its records without what is private in them. What
/// needs no change keeps its bytes. Returns whether anything changed.
bool copy_masked(const fs::path& from, const fs::path& to, Form form, Masker& masker);

/// Whether names could hide in it from a search of its text.
bool is_binary(const fs::path& path);

}  // namespace tpu_run::report
