#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <thread>

namespace tpu_run {

struct Progress {
  std::optional<std::int64_t> step;
  std::optional<std::int64_t> target;
  std::optional<double> loss;
  std::optional<std::int64_t> saved_step;
  std::optional<double> steps_per_s;
};

/// "step 40/100  loss 0.31  12 steps/s  5s left  saved at 30"
std::string describe(const Progress& progress);

/// Shows an attempt on stderr, from a thread of its own: a slow or paused terminal holds up neither
/// the job nor its deadline. What waits is only ranges of the log files, so memory stays flat.
class Console {
 public:
  Console() = default;
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console() { finish(); }

  /// `fd` must stay open until finish().
  void echo(int fd, std::uint64_t from, std::uint64_t to);
  void note(std::string message);
  /// Only the first few are shown.
  void warn(std::string message);
  /// One live line on a terminal; a plain line now and then in a pipe.
  void show(const Progress& progress);
  /// No more may be added after this.
  bool drains_within(double seconds);
  /// Waits until all has been shown.
  void finish();

 private:
  struct Item {
    enum class Kind : std::uint8_t { output, note, warning, live_line };
    Kind kind;
    std::string text;
    int fd = -1;
    std::uint64_t from = 0;
    std::uint64_t to = 0;
  };
  void push(Item item);
  void work();
  void print(const Item& item);
  void erase_live_line();
  void end_open_line();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Item> items_;
  int warnings_ = 0;
  bool closing_ = false;
  bool drained_ = false;
  std::thread thread_;

  std::optional<double> shown_at_;
  std::optional<std::int64_t> shown_step_;
  // The thread's own.
  std::string live_line_;
  bool live_line_drawn_ = false;
  bool line_open_ = false;
};

}  // namespace tpu_run
