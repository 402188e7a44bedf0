#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <vector>

#include "tpu_run/os/pipe.hpp"

namespace tpu_run {

// The hosts of a slice can be far apart in their steps, and must not prune away the last one that
// they all have. So each offers a few of its saves, and holds them until the others have answered.

struct SavedStep {
  std::int64_t step = 0;
  /// The step of the job's save before it, whether or not that was committed.
  std::int64_t previous = 0;

  /// Whether it is the first to pass a multiple of the greatest power of two within `spacing`.
  /// Such grids nest, so hosts that thin out their saves by different spacings keep the same ones.
  [[nodiscard]] bool is_on_grid(std::int64_t spacing) const;
};

struct Settlement {
  /// The newest step that every host holds; 0 for none.
  std::int64_t common = 0;
  /// No other step up to this one can still become common.
  std::int64_t decided = 0;
  bool operator==(const Settlement&) const = default;
};

/// One host's side. For any thread.
class SavePact {
 public:
  explicit SavePact(std::int64_t resume_step) : start_(resume_step), settled_{start_, start_} {}

  /// Hosts that save faster than their disks skip saves, each its own. None may skip these.
  [[nodiscard]] bool is_landmark(const SavedStep& save) const;
  /// For a save that is committed. The further this host is ahead, the fewer are offered.
  void offer(const SavedStep& save);
  /// The steps that must not be pruned.
  [[nodiscard]] std::set<std::int64_t> held() const;

  /// Readable once there are offers to take.
  [[nodiscard]] int fd() const { return news_.reader.get(); }
  std::vector<std::int64_t> take_offers();
  void settle(const Settlement& settlement);

 private:
  const std::int64_t start_;
  mutable std::mutex mutex_;
  Settlement settled_;
  std::set<std::int64_t> open_;
  std::vector<std::int64_t> untaken_;
  Pipe news_ = Pipe::small();
};

/// The first host's count of everyone's offers.
class OfferTally {
 public:
  OfferTally(std::size_t hosts, std::int64_t resume_step)
      : newest_(hosts, resume_step), settled_{resume_step, resume_step} {}

  /// Ignores an unknown host, and a step that is not past that host's last.
  void add(std::size_t host, std::int64_t step);
  [[nodiscard]] const Settlement& settlement() const { return settled_; }

 private:
  std::vector<std::int64_t> newest_;
  std::map<std::int64_t, std::size_t> holders_;
  Settlement settled_;
};

}  // namespace tpu_run
