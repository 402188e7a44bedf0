#include "tpu_run/remote/serve/leftovers.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <tuple>

#include "tpu_run/dossier/names.hpp"
#include "tpu_run/dossier/slice.hpp"
#include "tpu_run/launch/source/inputs.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run {
namespace {

constexpr const char* kLeftoversFolder = "working-folder";
constexpr const char* kLeftBehindFile = "left-on-host.txt";
// Egress is paid for, and a data set need not come home.
constexpr std::uint64_t kMostBytes = 10'000'000'000;
// A rented machine takes along what stays. This is all that its boot disk holds.
constexpr std::uint64_t kMostRentedResultBytes = 100'000'000'000;
constexpr std::size_t kMostFiles = 10'000;
// A file's time is from a coarser clock than ours.
constexpr double kClockSlackS = 0.02;

bool is_tooling(const fs::directory_entry& entry) {
  const std::string name = entry.path().filename();
  return name.starts_with('.') || name == "__pycache__" ||
         (entry.is_directory() && stamp_of(entry.path() / "pyvenv.cfg"));
}

/// What we sent arrived just before, so its time alone says less.
bool was_written(const Plan& plan, const fs::path& path, const FileStamp& stamp, double since) {
  const double changed_at = static_cast<double>(stamp.changed_ns) / 1e9;
  if (changed_at > since) return true;
  return changed_at > since - kClockSlackS && !plan.source.contains(path) &&
         !is_within(path, plan.config.inputs);
}

/// Linux notes the first read after a write. Where it notes none, every file counts as unread.
bool was_read_back(const fs::path& path) {
  struct stat status {};
  ::stat(path.c_str(), &status);
  return std::tie(status.st_atim.tv_sec, status.st_atim.tv_nsec) >
         std::tie(status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

bool may_be_data(const fs::path& path) {
  static const Strings kWeights{".safetensors", ".pt",      ".pth",  ".ckpt",
                                ".keras",       ".msgpack", ".gguf", ".onnx"};
  return !contains(kWeights, lower(path.extension().string())) && was_read_back(path);
}

struct Leftover {
  bool may_be_data;
  FileStamp stamp;
  fs::path path;

  /// First the results, the newest first; then the rest, the smallest first.
  [[nodiscard]] auto rank() const {
    return std::pair(may_be_data,
                     may_be_data ? static_cast<std::int64_t>(stamp.size) : -stamp.changed_ns);
  }
};

std::vector<Leftover> list_leftovers(const Plan& plan, double since) {
  std::vector<Leftover> found;
  std::error_code error;
  fs::recursive_directory_iterator entry(".", fs::directory_options::skip_permission_denied, error);
  for (; entry != fs::end(entry); entry.increment(error)) {
    if (entry->is_symlink() || is_tooling(*entry)) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file()) {
      const auto stamp = stamp_of(entry->path()).value_or(FileStamp{});
      if (auto path = entry->path().lexically_normal(); was_written(plan, path, stamp, since))
        found.push_back({may_be_data(path), stamp, path});
    }
  }
  std::ranges::sort(found, {}, &Leftover::rank);
  return found;
}

/// The last attempt's copy stays until this one is whole. A later job can write through a link, so
/// that is only for a file which there is no room to copy, and which would otherwise be lost.
bool copy_whole(const fs::path& from, const fs::path& to, bool may_link) {
  const auto draft = to.parent_path() / ".copying";
  std::error_code error;
  fs::create_directories(to.parent_path(), error);
  fs::remove(draft, error);
  const bool links =
      may_link && fs::space(to.parent_path(), error).available / 2 < fs::file_size(from, error);
  if (links) fs::create_hard_link(from, draft, error);
  // No link reaches another file system.
  if (!links || error) fs::copy_file(from, draft, error);
  if (!error) fs::rename(draft, to, error);
  const bool is_whole = !error;
  // Renaming one link over another to the same file leaves both.
  fs::remove(draft, error);
  return is_whole;
}

}  // namespace

void keep_leftovers(const Plan& plan, double since, bool is_rented) {
  const auto outputs = plan.root / kOutputsFolder;
  std::string left_behind;
  auto room = kMostBytes;
  auto rented_room = kMostRentedResultBytes;
  std::size_t count = 0;
  for (const auto& [is_data, stamp, path] : list_leftovers(plan, since)) {
    auto& left = is_rented && !is_data ? rented_room : room;
    if (count < kMostFiles && stamp.size <= left &&
        copy_whole(path, outputs / kLeftoversFolder / path, is_rented)) {
      ++count;
      left -= stamp.size;
    } else {
      left_behind += fs::absolute(path).string() + '\n';
    }
  }
  try {
    if (!left_behind.empty()) write_file(outputs / kLeftBehindFile, left_behind);
  } catch (const Error&) {
    return;  // The room that is left is for the seal.
  }
}

void mention_leftovers(const fs::path& root) {
  const auto outputs = (read_slice(root) ? host_folder(root, 0) : root) / kOutputsFolder;
  if (const auto names = list_names(outputs / kLeftoversFolder); !names.empty())
    log_info(fmt::format("the job wrote {} in its working folder; see {}", list_briefly(names),
                         (outputs / kLeftoversFolder).string()));
  if (stamp_of(outputs / kLeftBehindFile))
    log_warning(fmt::format("more than could be brought home is still on the host; see {}",
                            (outputs / kLeftBehindFile).string()));
}

}  // namespace tpu_run
