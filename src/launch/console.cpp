#include "tpu_run/launch/console.hpp"

#include <algorithm>

#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/file.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/os/terminal.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {
namespace {

constexpr double kLiveLineEveryS = 0.2;
constexpr double kPlainLineEveryS = 10;
constexpr int kMostWarnings = 10;
// Past this, the two streams are no longer interleaved as they came.
constexpr std::size_t kMostItems = 4096;

}  // namespace

std::string describe(const Progress& progress) {
  if (!progress.step) return "waiting for the first step";
  auto text = fmt::format("step {}", *progress.step);
  if (progress.target) text += fmt::format("/{}", *progress.target);
  if (progress.loss) text += fmt::format("  loss {:.5g}", *progress.loss);
  if (const double rate = progress.steps_per_s.value_or(0); rate > 0) {
    text += fmt::format("  {:.{}f} steps/s", rate, rate >= 100 ? 0 : 2);
    if (progress.target > progress.step) {
      text += fmt::format(
          "  {} left",
          human_duration(static_cast<double>(progress.target.value_or(0) - *progress.step) / rate));
    }
  }
  return text + (progress.saved_step ? fmt::format("  saved at {}", *progress.saved_step)
                                     : "  not saved yet");
}

void Console::echo(int fd, std::uint64_t from, std::uint64_t to) {
  push({Item::Kind::output, "", fd, from, to});
}

void Console::note(std::string message) { push({Item::Kind::note, std::move(message)}); }

void Console::warn(std::string message) { push({Item::Kind::warning, std::move(message)}); }

void Console::show(const Progress& progress) {
  const bool live = live_terminal_width().has_value();
  const double now = monotonic_s();
  if (!progress.step || (!live && progress.step == shown_step_)) return;
  if (shown_at_ && now - *shown_at_ < (live ? kLiveLineEveryS : kPlainLineEveryS)) return;
  shown_at_ = now;
  shown_step_ = progress.step;
  push({live ? Item::Kind::live_line : Item::Kind::note, describe(progress)});
}

void Console::push(Item item) {
  const std::lock_guard lock(mutex_);
  if (item.kind == Item::Kind::warning && ++warnings_ >= kMostWarnings) {
    if (warnings_ > kMostWarnings) return;
    item.text += " (further warnings are not shown)";
  }
  const bool crowded = items_.size() >= kMostItems;
  if (item.kind == Item::Kind::output) {
    const auto last = std::find_if(items_.rbegin(), items_.rend(),
                                   [&](const Item& other) { return other.fd == item.fd; });
    if (last != items_.rend() && (crowded || last == items_.rbegin())) {
      last->to = item.to;
      return;
    }
  } else if (crowded && item.kind != Item::Kind::warning) {
    return;
  }
  items_.push_back(std::move(item));
  if (!thread_.joinable()) thread_ = std::thread([this] { work(); });
  changed_.notify_one();
}

bool Console::drains_within(double seconds) {
  std::unique_lock lock(mutex_);
  closing_ = true;
  changed_.notify_all();
  return !thread_.joinable() ||
         changed_.wait_for(lock, std::chrono::duration<double>(seconds), [&] { return drained_; });
}

void Console::finish() {
  drains_within(0);
  if (thread_.joinable()) thread_.join();
}

void Console::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || !items_.empty(); });
    if (items_.empty()) break;
    const auto items = std::exchange(items_, {});
    lock.unlock();
    erase_live_line();
    for (const auto& item : items) print(item);
    if (!live_line_.empty()) {
      const auto text = live_line_.substr(0, live_terminal_width().value_or(80) - 1);
      // Under a line that the job has not ended, such as its own bar: down, draw, and back again.
      write_to_stderr(line_open_ ? fmt::format("\033D\033M\0337\033D\r{}\0338", text) : text);
      live_line_drawn_ = true;
    }
    lock.lock();
  }
  lock.unlock();
  erase_live_line();
  end_open_line();
  lock.lock();
  drained_ = true;
  changed_.notify_all();
}

void Console::print(const Item& item) {
  if (item.kind == Item::Kind::live_line) {
    live_line_ = item.text;
  } else if (item.kind == Item::Kind::output) {
    try {
      read_range(item.fd, item.from, item.to, [&](std::string_view chunk) {
        write_to_stderr(chunk);
        line_open_ = !chunk.ends_with('\n');
      });
    } catch (const Error& error) {
      log_warning(error.what());
    }
  } else {
    end_open_line();
    item.kind == Item::Kind::note ? log_info(item.text) : log_warning(item.text);
  }
}

void Console::erase_live_line() {
  if (std::exchange(live_line_drawn_, false))
    write_to_stderr(line_open_ ? "\0337\033D\r\033[K\0338" : "\r\033[K");
}

void Console::end_open_line() {
  if (std::exchange(line_open_, false)) write_to_stderr("\n");
}

}  // namespace tpu_run
