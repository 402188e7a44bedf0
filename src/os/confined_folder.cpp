#include "tpu_run/os/confined_folder.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {
namespace {

bool is_real_folder(const fs::path& path) { return fs::is_directory(fs::symlink_status(path)); }

void make_real_folder(const fs::path& path) {
  if (is_real_folder(path)) return;
  fs::remove(path);
  fs::create_directory(path);
}

void require_plain(const std::string& path) {
  if (is_plain_relative(path)) return;
  throw Error(fmt::format("the path \"{}\" leads out of its folder", path.substr(0, 200)),
              "nothing was written there; do not trust whoever sent it");
}

}  // namespace

bool is_plain_relative(std::string_view path) {
  const auto framed = fmt::format("/{}/", path);
  return !contains(framed, "//") && !contains(framed, "/./") && !contains(framed, "/../") &&
         path.find('\0') == std::string_view::npos;
}

fs::path ConfinedFolder::reach(const std::string& path) const {
  require_plain(path);
  auto folder = root_;
  for (const auto& part : fs::path(path).parent_path()) make_real_folder(folder /= part);
  return root_ / path;
}

Fd ConfinedFolder::create(const std::string& path, bool executable) const {
  const auto place = reach(path);
  fs::remove_all(place);
  Fd fd(::open(place.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, executable ? 0777 : 0666));
  if (!fd) throw os_error("write", place);
  return fd;
}

Fd ConfinedFolder::open_for_writing(const std::string& path) const {
  return open_file(reach(path), O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
}

void ConfinedFolder::make_folder(const std::string& path) const { make_real_folder(reach(path)); }

void ConfinedFolder::make_link(const std::string& path, const std::string& target) const {
  const auto place = reach(path);
  fs::remove_all(place);
  fs::create_symlink(target, place);
}

void ConfinedFolder::remove(const std::string& path) const {
  require_plain(path);
  auto folder = root_;
  for (const auto& part : fs::path(path).parent_path()) {
    if (!is_real_folder(folder /= part)) return;
  }
  fs::remove_all(root_ / path);
}

Fd try_to_claim(const fs::path& folder) {
  auto fd = open_file(folder, O_RDONLY | O_DIRECTORY);
  if (::flock(fd.get(), LOCK_EX | LOCK_NB) == 0) return fd;
  if (errno != EWOULDBLOCK) throw os_error("lock", folder);
  return Fd();
}

}  // namespace tpu_run
