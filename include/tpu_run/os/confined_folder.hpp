#pragma once

#include <string>

#include "tpu_run/os/file.hpp"

namespace tpu_run {

/// A folder in which someone else chooses the paths. None of them reaches outside it: each must be
/// plainly relative, and no link is followed. A file or link where a folder is needed is replaced.
class ConfinedFolder {
 public:
  explicit ConfinedFolder(fs::path root) : root_(std::move(root)) {}

  /// In place of whatever was there.
  [[nodiscard]] Fd create(const std::string& path, bool executable) const;
  [[nodiscard]] Fd open_for_writing(const std::string& path) const;
  void make_folder(const std::string& path) const;
  void make_link(const std::string& path, const std::string& target) const;
  /// With all that is in it.
  void remove(const std::string& path) const;

 private:
  /// Makes the folders above `path`.
  [[nodiscard]] fs::path reach(const std::string& path) const;

  fs::path root_;
};

/// Not empty, not absolute, and with no NUL, "." or "..".
bool is_plain_relative(std::string_view path);

/// Holds a folder against all others who ask, for as long as any process keeps the result open.
/// Closed if another has it.
Fd try_to_claim(const fs::path& folder);

}  // namespace tpu_run
