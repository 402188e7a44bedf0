#include "tpu_run/os/lockstep.hpp"

#include <fcntl.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "tpu_run/os/error.hpp"

namespace tpu_run {

Lockstep::Lockstep(pid_t group, const std::vector<int>& pipes, fs::path folder)
    : group_(group),
      folder_(std::move(folder)),
      watcher_(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
  if (!watcher_) throw os_error("watch", folder_);
  watch("");
  stop_group_on_input(watcher_.get());
  for (const int pipe : pipes) stop_group_on_input(pipe);
}

// Signal-driven I/O sends any signal, to any group, from within the writer's own system call.
void Lockstep::stop_group_on_input(int fd) const {
  ::fcntl(fd, F_SETFL, O_NONBLOCK | O_ASYNC);
  ::fcntl(fd, F_SETSIG, SIGSTOP);
  ::fcntl(fd, F_SETOWN, -group_);
}

void Lockstep::watch(const fs::path& relative) {
  constexpr auto kChanges = IN_CREATE | IN_MODIFY | IN_CLOSE_WRITE | IN_MOVED_TO;
  const int id = ::inotify_add_watch(watcher_.get(), (folder_ / relative).c_str(),
                                     kChanges | IN_ONLYDIR | IN_DONT_FOLLOW);
  if (id < 0) return;
  watched_[id] = relative;
  for (const auto& name : list_names(folder_ / relative)) watch(relative / name);
}

std::vector<Lockstep::Touch> Lockstep::take_touches() {
  std::vector<Touch> touches;
  std::array<char, 8192> buffer{};
  for (ssize_t count = 0; (count = ::read(watcher_.get(), buffer.data(), buffer.size())) > 0;) {
    inotify_event event{};
    for (const char* at = buffer.data(); at < buffer.data() + count;
         at += sizeof event + event.len) {
      std::memcpy(&event, at, sizeof event);
      if (event.len == 0) continue;
      auto path = watched_[event.wd] / (at + sizeof event);
      const bool is_folder = (event.mask & IN_ISDIR) != 0;
      if (is_folder) watch(path);
      const bool finished = (event.mask & (IN_CLOSE_WRITE | IN_MOVED_TO)) != 0;
      if (finished || !is_folder) touches.push_back({finished, std::move(path)});
    }
  }
  return touches;
}

void Lockstep::release() const { ::kill(-group_, SIGCONT); }

}  // namespace tpu_run
