#include "tpu_run/remote/serve/leftovers.hpp"

#include <algorithm>

#include "tpu_run/dossier/names.hpp"
#include "tpu_run/dossier/slice.hpp"
#include "tpu_run/launch/source/inputs.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/log.hpp"

namespace tpu_run {
namespace {

constexpr const char* kLeftoversFolder = "working-folder";
constexpr const char* kLeftBehindFile = "left-on-host.txt";
// More than this is likelier a downloaded data set than a result, and egress is paid for.
constexpr std::uint64_t kMostBytes = 10'000'000'000;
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

/// With their sizes, the smallest first.
std::vector<std::pair<std::uint64_t, fs::path>> list_leftovers(const Plan& plan, double since) {
  std::vector<std::pair<std::uint64_t, fs::path>> found;
  std::error_code error;
  fs::recursive_directory_iterator entry(".", fs::directory_options::skip_permission_denied, error);
  for (; entry != fs::end(entry); entry.increment(error)) {
    if (entry->is_symlink() || is_tooling(*entry)) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file()) {
      const auto stamp = stamp_of(entry->path()).value_or(FileStamp{});
      if (auto path = entry->path().lexically_normal(); was_written(plan, path, stamp, since))
        found.emplace_back(stamp.size, std::move(path));
    }
  }
  std::sort(found.begin(), found.end());
  return found;
}

/// The last attempt's copy stays until this one is whole.
bool copy_whole(const fs::path& from, const fs::path& to) {
  const auto draft = to.parent_path() / ".copying";
  std::error_code error;
  fs::create_directories(to.parent_path(), error);
  if (fs::copy_file(from, draft, fs::copy_options::overwrite_existing, error))
    fs::rename(draft, to, error);
  if (!error) return true;
  fs::remove(draft, error);
  return false;
}

}  // namespace

void keep_leftovers(const Plan& plan, double since) {
  const auto outputs = plan.root / kOutputsFolder;
  std::string left_behind;
  std::uint64_t bytes = 0;
  std::size_t count = 0;
  for (const auto& [size, path] : list_leftovers(plan, since)) {
    bytes += size;
    if (++count > kMostFiles || bytes > kMostBytes ||
        !copy_whole(path, outputs / kLeftoversFolder / path))
      left_behind += fs::absolute(path).string() + '\n';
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
