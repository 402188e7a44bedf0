#include "tpu_run/os/atomic_files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <set>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {
namespace {

constexpr std::string_view kDraftSuffix = ".draft";
// Past this, one wait for the whole file system is shorter than one for each file.
constexpr std::size_t kMostSeparateSyncs = 64;

}  // namespace

AtomicFiles::~AtomicFiles() {
  for (const auto& draft : drafts_) ::unlink(draft.path.c_str());
}

void AtomicFiles::add(const fs::path& relative_path, std::string_view bytes) {
  auto path =
      folder_ / fmt::format(".{}{}", replace_all(relative_path.string(), "/", "-"), kDraftSuffix);
  auto fd = open_file(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  const auto& draft = drafts_.emplace_back(Draft{path, folder_ / relative_path, std::move(fd)});
  write_all(draft.fd.get(), bytes, draft.target);
  ::sync_file_range(draft.fd.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
}

void AtomicFiles::barrier() {
  if (!drafts_.empty()) drafts_.back().barrier_after = true;
}

void AtomicFiles::commit() {
  barrier();
  for (const auto& draft : drafts_) sync_fd(draft.fd.get(), draft.target);
  std::set<fs::path> changed_folders;
  for (const auto& draft : drafts_) {
    const auto parent = draft.target.parent_path();
    if (parent != folder_ && fs::create_directories(parent)) changed_folders.insert(folder_);
    if (::rename(draft.path.c_str(), draft.target.c_str()) != 0)
      throw os_error("write", draft.target);
    changed_folders.insert(parent);
    if (!draft.barrier_after) continue;
    for (const auto& folder : std::exchange(changed_folders, {})) sync_path(folder);
  }
  drafts_.clear();
}

void write_atomically(const fs::path& folder, const fs::path& relative_path,
                      std::string_view bytes) {
  AtomicFiles files(folder);
  files.add(relative_path, bytes);
  files.commit();
}

bool is_draft(std::string_view name) {
  return name.starts_with('.') && name.ends_with(kDraftSuffix) && !contains(name, "/");
}

void remove_drafts(const fs::path& folder) {
  for (const auto& name : list_names(folder)) {
    if (is_draft(name)) fs::remove_all(folder / name);
  }
}

void sync_fd(int fd, const std::string& name) {
  // EINVAL: this file system has nothing to sync, as some have for folders.
  if (::fsync(fd) != 0 && errno != EINVAL) throw os_error("write", name);
}

void sync_path(const fs::path& path) { sync_fd(open_file(path, O_RDONLY).get(), path); }

void sync_files(const fs::path& root, const std::vector<std::string>& relative_paths) {
  if (relative_paths.size() > kMostSeparateSyncs) {
    if (::syncfs(open_file(root, O_RDONLY).get()) != 0) throw os_error("write", root);
    return;
  }
  std::set<fs::path> paths;
  for (const auto& relative : relative_paths) {
    for (fs::path path = relative; !path.empty(); path = path.parent_path()) paths.insert(path);
  }
  for (const auto& path : paths) sync_path(root / path);
  if (!paths.empty()) sync_path(root);
}

Fd reserve_space(const fs::path& folder, std::size_t bytes) {
  Fd fd(::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600));
  const bool reserved = fd && ::fallocate(fd.get(), 0, 0, static_cast<off_t>(bytes)) == 0;
  if (!reserved && errno != EOPNOTSUPP) throw os_error("write to", folder);
  return fd;
}

}  // namespace tpu_run
