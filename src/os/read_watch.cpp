#include "tpu_run/os/read_watch.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include "tpu_run/os/error.hpp"

namespace tpu_run {

ReadWatch::ReadWatch(const std::vector<fs::path>& files)
    : watcher_(::inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) {
  if (!watcher_) throw os_error("watch", "the checkpoint");
  for (const auto& file : files)
    ::inotify_add_watch(watcher_.get(), file.c_str(), IN_ACCESS | IN_CLOSE_NOWRITE | IN_ONESHOT);
}

bool ReadWatch::any_was_read() const {
  // A watched file that is replaced sends an event too.
  for (inotify_event event{}; ::read(watcher_.get(), &event, sizeof event) > 0;) {
    if ((event.mask & (IN_ACCESS | IN_CLOSE_NOWRITE)) != 0) return true;
  }
  return false;
}

}  // namespace tpu_run
