#include "tpu_run/os/pipe.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "tpu_run/os/error.hpp"

namespace tpu_run {
namespace {

// The most that a user may ask for. The writer goes on while we are busy or away.
constexpr int kPipeBytes = 1 << 20;

Pipe prepared(Fd reader, Fd writer) {
  ::fcntl(reader.get(), F_SETPIPE_SZ, kPipeBytes);
  return {std::move(reader), std::move(writer)};
}

}  // namespace

Pipe Pipe::unnamed() {
  auto pipe = small();
  return prepared(std::move(pipe.reader), std::move(pipe.writer));
}

Pipe Pipe::small() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw os_error("create", "a pipe");
  ::fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return {Fd(ends[0]), Fd(ends[1])};
}

Pipe Pipe::named(const fs::path& path) {
  if (::mkfifo(path.c_str(), 0600) != 0) throw os_error("create", path);
  auto reader = open_file(path, O_RDONLY | O_NONBLOCK);
  return prepared(std::move(reader), open_file(path, O_WRONLY));
}

std::string_view Pipe::read(std::span<char> buffer) {
  const auto count = reader ? ::read(reader.get(), buffer.data(), buffer.size()) : -1;
  if (count == 0) reader.close();
  return {buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0))};
}

void wait_readable(const std::vector<int>& fds, double seconds) {
  std::vector<pollfd> watched;
  watched.reserve(fds.size());
  for (const int fd : fds) watched.push_back({fd, POLLIN, 0});
  const auto ns = static_cast<std::int64_t>(std::ceil(std::clamp(seconds, 0.0, 3600.0) * 1e9));
  const timespec limit{ns / 1'000'000'000, ns % 1'000'000'000};
  ::ppoll(watched.data(), watched.size(), &limit, nullptr);
}

bool is_readable(int fd) {
  pollfd watched{fd, POLLIN, 0};
  return ::poll(&watched, 1, 0) > 0;
}

}  // namespace tpu_run
