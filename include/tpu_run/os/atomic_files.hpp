#pragma once

#include <string>
#include <vector>

#include "tpu_run/os/file.hpp"

namespace tpu_run {

/// Files that each appear whole or not at all, in the order added, and survive a power cut once
/// commit() returns. They share their waits for the disk. Leaving scope discards the drafts.
class AtomicFiles {
 public:
  /// All drafts lie directly in `folder`, where remove_drafts() finds those of a killed process.
  explicit AtomicFiles(fs::path folder) : folder_(std::move(folder)) {}
  AtomicFiles(const AtomicFiles&) = delete;
  AtomicFiles& operator=(const AtomicFiles&) = delete;
  ~AtomicFiles();

  void add(const fs::path& relative_path, std::string_view bytes);
  /// The files added after this appear only once those before it are durable.
  void barrier();
  void commit();

 private:
  struct Draft {
    fs::path path;
    fs::path target;
    Fd fd;
    bool barrier_after = false;
  };
  fs::path folder_;
  std::vector<Draft> drafts_;
};

void write_atomically(const fs::path& folder, const fs::path& relative_path,
                      std::string_view bytes);
bool is_draft(std::string_view name);
void remove_drafts(const fs::path& folder);

void sync_fd(int fd, const std::string& name);
/// A file or a folder.
void sync_path(const fs::path& path);
/// The files, and the folders that name them, up to and including `root`.
void sync_files(const fs::path& root, const std::vector<std::string>& relative_paths);

/// Holds disk space, under no name, until closed. Throws if the folder is full or read-only.
Fd reserve_space(const fs::path& folder, std::size_t bytes);

}  // namespace tpu_run
