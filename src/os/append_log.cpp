#include "tpu_run/os/append_log.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run {
namespace {

constexpr std::uint64_t kBatchBytes = 4U << 20U;
constexpr std::uint64_t kSyncBytes = 32U << 20U;

template <class Work>
void start_if_idle(std::future<void>& task, Work work) {
  if (task.valid()) {
    if (task.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return;
    task.get();
  }
  task = std::async(std::launch::async, work);
}

}  // namespace

AppendLog::AppendLog(fs::path path)
    : path_(std::move(path)),
      fd_(open_file(path_, O_RDWR | O_CREAT | O_TRUNC | O_APPEND | O_NOFOLLOW)) {}

void AppendLog::append(std::string_view bytes) {
  try {
    write_all(fd_.get(), bytes, path_);
  } catch (const Error&) {
    std::ignore = ::ftruncate(fd_.get(), static_cast<off_t>(size_));
    throw;
  }
  const auto before = size_.fetch_add(bytes.size());
  if (before / kBatchBytes == size_ / kBatchBytes) return;
  start_if_idle(hashing_, [this] { catch_up(); });
  // Even asking for write-back can block, when the disk is busy.
  if (before / kSyncBytes != size_ / kSyncBytes) start_if_idle(syncing_, [this] { sync(); });
}

void AppendLog::catch_up() {
  for (std::uint64_t end = size_; hashed_ < end; end = size_) {
    hashed_ =
        read_range(fd_.get(), hashed_, end, [&](std::string_view chunk) { hash_.update(chunk); });
    if (hashed_ < end) return;  // Someone cut the file; the digest will show it.
  }
}

void AppendLog::sync() const { sync_fd(fd_.get(), path_); }

std::string AppendLog::finish() {
  if (size_ > 0) sync();
  if (syncing_.valid()) syncing_.get();
  if (hashing_.valid()) hashing_.get();
  catch_up();
  return hash_.finish();
}

}  // namespace tpu_run
