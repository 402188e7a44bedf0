#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tpu_run/os/file.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run::starter {

/// One that the script declares with argparse, absl or click.
struct Flag {
  std::string name;  ///< As typed, with its dashes.
  Strings aliases;
  bool takes_value = true;
  bool required = false;
  std::int64_t default_count = 0;  ///< 0 unless its default is a plain whole number.
};

/// What the text of a training script shows, with that of the project's modules that it imports.
/// None of it is run.
struct Script {
  fs::path path;
  /// Its dotted name, if it works only under `python -m`.
  std::string module;
  /// The top-level names of the imports that are not the project's own.
  std::set<std::string> imports;
  std::vector<Flag> flags;
  /// Without comments and docstrings.
  std::string code;

  [[nodiscard]] bool uses(const std::string& name) const { return imports.contains(name); }
  /// `pattern` is in RE2's syntax.
  [[nodiscard]] bool shows(const std::string& pattern) const;
  [[nodiscard]] bool uses_trainer() const;
};

Script read_script(const fs::path& path);
/// The working folder's training script; nothing if it has none. Throws Error if several fit.
std::optional<fs::path> find_script();

}  // namespace tpu_run::starter
