#include "tpu_run/os/file.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/limits.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {
namespace {

constexpr std::uint64_t kChunkBytes = 128U << 10U;

/// A pipe that the user's shell has made for us, as in `--config <(...)`.
bool is_handed_down(const fs::path& path) {
  const auto folder = path.parent_path();
  return path == "/dev/stdin" || folder == "/dev/fd" || folder == "/proc/self/fd";
}

std::string read_to_end(int fd, const fs::path& path, std::uint64_t max_bytes) {
  constexpr const char* kHint = "check that it is the right file";
  // Pipes and the kernel's files give no size.
  struct stat info {};
  ::fstat(fd, &info);
  require_size(path.native(), info.st_size, max_bytes, kHint);
  std::string text;
  text.reserve(info.st_size);
  std::array<char, 16384> buffer;
  while (const auto count = ::read(fd, buffer.data(), buffer.size())) {
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw os_error("read", path);
    require_size(path.native(), text.size() + count, max_bytes, kHint);
    text.append(buffer.data(), static_cast<std::size_t>(count));
  }
  return text;
}

void list_into(Listing& listing, const fs::path& folder, const std::string& prefix) {
  for (const auto& entry : fs::directory_iterator(folder)) {
    auto name = prefix + entry.path().filename().string();
    const bool usable = !entry.is_symlink() && ::access(entry.path().c_str(), R_OK) == 0;
    if (usable && entry.is_directory()) {
      list_into(listing, entry.path(), name + '/');
    } else {
      (usable && entry.is_regular_file() ? listing.files : listing.others)
          .push_back(std::move(name));
    }
  }
}

}  // namespace

void Fd::close() {
  if (fd_ >= 0) ::close(std::exchange(fd_, -1));
}

Fd open_file(const fs::path& path, int flags) {
  Fd fd(::open(path.c_str(), flags | O_CLOEXEC, 0666));
  if (!fd) throw os_error((flags & O_CREAT) != 0 ? "write" : "open", path);
  return fd;
}

Fd open_regular_file(const fs::path& path) {
  auto fd = open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  struct stat info {};
  if (::fstat(fd.get(), &info) == 0 && S_ISREG(info.st_mode)) return fd;
  throw Error(
      fmt::format("{} is not a regular file", path.string()),
      S_ISFIFO(info.st_mode)
          ? "write it to a file; a tpu-run config or a key may also be passed as <(cat PIPE)"
          : "check the path");
}

void write_all(int fd, std::string_view bytes, const std::string& name) {
  while (!bytes.empty()) {
    const auto count = ::write(fd, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(count));
    } else if (errno == EAGAIN) {
      pollfd writable{fd, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      throw os_error("write", name);
    }
  }
}

std::uint64_t read_range(int fd, std::uint64_t offset, std::uint64_t end, const ChunkSink& sink) {
  const auto buffer = std::make_unique_for_overwrite<std::array<char, kChunkBytes>>();
  while (offset < end) {
    const auto count = ::pread(fd, buffer->data(), std::min(kChunkBytes, end - offset),
                               static_cast<off_t>(offset));
    if (count == 0) break;
    if (count < 0) throw os_error("read", "a file");
    sink({buffer->data(), static_cast<std::size_t>(count)});
    offset += static_cast<std::uint64_t>(count);
  }
  return offset;
}

std::string read_file(const fs::path& path, std::uintmax_t max_bytes) {
  const auto fd = is_handed_down(path) ? open_file(path, O_RDONLY) : open_regular_file(path);
  return read_to_end(fd.get(), path, std::min(max_bytes, kMaxWholeBytes));
}

std::string read_file_if_readable(const fs::path& path) {
  // Most often it is not there, and an exception would cost more than the reading.
  if (::access(path.c_str(), R_OK) != 0) return "";
  try {
    return read_file(path);
  } catch (const Error&) {
    return "";
  }
}

std::string read_tail(const fs::path& path, std::size_t bytes) {
  std::string tail;
  if (const auto stamp = stamp_of(path)) {
    read_range(open_regular_file(path).get(), stamp->size - std::min(stamp->size, bytes),
               stamp->size, [&](std::string_view chunk) { tail += chunk; });
  }
  return tail;
}

void write_file(const fs::path& path, std::string_view bytes) {
  write_all(open_file(path, O_WRONLY | O_CREAT | O_TRUNC).get(), bytes, path);
}

std::optional<FileStamp> stamp_of(const fs::path& path) {
  struct stat info {};
  if (::stat(path.c_str(), &info) != 0) return std::nullopt;
  const auto nanoseconds = [](const timespec& time) {
    // A file's time can be set to any year, and nanoseconds reach only to 2262.
    constexpr time_t kLatestS = 9'000'000'000;
    return std::clamp(time.tv_sec, -kLatestS, kLatestS) * 1'000'000'000 + time.tv_nsec;
  };
  return FileStamp{info.st_ino, static_cast<std::uint64_t>(info.st_size), nanoseconds(info.st_mtim),
                   nanoseconds(info.st_ctim)};
}

Listing list_tree(const fs::path& folder) {
  Listing listing;
  list_into(listing, folder, "");
  std::sort(listing.files.begin(), listing.files.end());
  std::sort(listing.others.begin(), listing.others.end());
  return listing;
}

std::vector<std::string> list_names(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code gone;
  for (fs::directory_iterator entry(folder, gone), end; entry != end; entry.increment(gone)) {
    names.push_back(entry->path().filename());
  }
  std::sort(names.begin(), names.end());
  return names;
}

bool is_below(const fs::path& path, const fs::path& folder) {
  const auto relative = path.lexically_normal().lexically_relative(folder.lexically_normal());
  return !relative.empty() && *relative.begin() != ".." && *relative.begin() != ".";
}

void move_path(const fs::path& from, const fs::path& to) {
  fs::create_directories(to.parent_path());
  fs::rename(from, to);
}

std::shared_ptr<const void> map_file(const fs::path& path) {
  const auto size = fs::file_size(path);
  if (size == 0) return {};
  void* bytes = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, open_regular_file(path).get(), 0);
  if (bytes == MAP_FAILED) throw os_error("read", path);
  return {bytes, [size](void* mapped) { ::munmap(mapped, size); }};
}

TempFolder::TempFolder(std::string_view prefix) {
  std::string name = fs::absolute(fs::temp_directory_path()) / fmt::format("{}-XXXXXX", prefix);
  if (::mkdtemp(name.data()) == nullptr) throw os_error("create", name);
  path_ = name;
}

TempFolder::~TempFolder() {
  std::error_code ignored;
  if (!kept_) fs::remove_all(path_, ignored);
}

}  // namespace tpu_run
