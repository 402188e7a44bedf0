#include "tpu_run/launch/checkpoints/capture.hpp"

#include <algorithm>
#include <future>

#include "tpu_run/launch/checkpoints/names.hpp"
#include "tpu_run/launch/checkpoints/whole_file.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/processes.hpp"

namespace tpu_run {
namespace {

constexpr const char* kCopyDraft = ".checkpoint-copy.draft";

std::string relative_to_folder(const fs::path& folder, const std::string& given) {
  std::error_code error;
  const auto real = fs::canonical(folder / given, error);
  if (error || contains(given, std::string_view("\0", 1)))
    throw UnusableSave(fmt::format("there is no {} in the checkpoint folder", given));
  const auto real_folder = fs::canonical(folder);
  if (!is_below(real, real_folder)) {
    throw UnusableSave(
        fmt::format("{} is not inside the checkpoint folder, TPU_RUN_CHECKPOINT_DIR", given));
  }
  return real.lexically_relative(real_folder);
}

void require_unchanged(const fs::path& folder, const ReportedSave& save) {
  for (const auto& [name, stamp] : save.stamps) {
    const auto now = stamp_of(folder / name);
    // A new link or mode changes only the time of change.
    if (!now || now->inode != stamp.inode || now->size != stamp.size ||
        now->modified_ns != stamp.modified_ns) {
      throw UnusableSave(fmt::format("the job {} {} before it was safe",
                                     now ? "wrote again to" : "deleted", name));
    }
  }
}

void copy_files(const fs::path& from, const fs::path& to, const Strings& names) {
  fs::remove_all(to);
  for (const auto& name : names) {
    if (is_being_written(from / name))
      throw UnusableSave(fmt::format("the job still has {} open for writing", name));
    fs::create_directories((to / name).parent_path());
    fs::copy_file(from / name, to / name);
  }
}

}  // namespace

Listing list_checkpoint_files(const fs::path& folder, const Strings& paths) {
  Listing all;
  for (const auto& path : paths) {
    if (!fs::is_directory(folder / path)) {
      (fs::is_regular_file(folder / path) ? all.files : all.others).push_back(path);
      continue;
    }
    const auto listing = list_tree(folder / path);
    for (const auto& name : listing.files) all.files.push_back(fs::path(path) / name);
    for (const auto& name : listing.others) all.others.push_back(fs::path(path) / name);
  }
  return all;
}

std::uint64_t ReportedSave::bytes() const {
  std::uint64_t total = 0;
  for (const auto& [name, stamp] : stamps) total += stamp.size;
  return total;
}

ReportedSave inspect_save(const fs::path& root, std::int64_t step, const Strings& paths) {
  const auto folder = root / kCheckpointsFolder;
  ReportedSave save{{.step = step}};
  Listing listing;
  try {
    Strings relative;
    for (const auto& path : paths) relative.push_back(relative_to_folder(folder, path));
    save.checkpoint.path = relative.front();
    save.checkpoint.copied = std::any_of(relative.begin(), relative.end(),
                                         [&](const auto& path) { return !holds_step(path, step); });
    listing = list_checkpoint_files(folder, relative);
  } catch (const fs::filesystem_error& error) {
    throw UnusableSave(as_error(error).what());
  }
  if (!listing.others.empty())
    throw UnusableSave(fmt::format("{} is a link, a pipe or unreadable", listing.others.front()));
  if (listing.files.empty())
    throw UnusableSave(fmt::format("{} holds no file", save.checkpoint.path));
  for (const auto& name : listing.files) {
    if (valid_utf8(name) != name) throw UnusableSave(fmt::format("the name {} is not UTF-8", name));
    save.stamps[name] = stamp_of(folder / name).value_or(FileStamp{});
  }
  return save;
}

void capture_save(const fs::path& root, ReportedSave& save) {
  auto& checkpoint = save.checkpoint;
  const auto live = root / kCheckpointsFolder;
  const auto safe = checkpoint.copied ? root / kCopyDraft : live;
  Strings names;
  for (const auto& [name, stamp] : save.stamps) names.push_back(name);
  try {
    require_unchanged(live, save);
    if (checkpoint.copied) {
      copy_files(live, safe, names);
      require_unchanged(live, save);
      // File times are too coarse to show a rewrite that began within a tick of the report.
      if (names.size() == 1 && is_whole(safe / names.front(), save.bytes()) == false) {
        throw UnusableSave(fmt::format("{} is empty or cut short", names.front()));
      }
    }
    auto syncing = std::async(std::launch::async, [&] { sync_files(safe, names); });
    checkpoint.files = hash_files(safe, names);
    syncing.get();
  } catch (const std::exception&) {
    if (checkpoint.copied) fs::remove_all(safe);
    // If the job pruned it meanwhile, the disk is not at fault.
    require_unchanged(live, save);
    throw;
  }
  if (!checkpoint.copied) return require_unchanged(live, save);
  fs::remove_all(root / checkpoint.files_folder());
  move_path(safe, root / checkpoint.files_folder());
  sync_files(root, {kCommitsFolder});
}

}  // namespace tpu_run
