#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "tpu_run/rehearse/contents.hpp"

namespace tpu_run {

/// Compares checkpoints by the best evidence that both have.
class StateComparer {
 public:
  StateComparer(ContentReader reader, Tolerance tolerance)
      : reader_(std::move(reader)), tolerance_(tolerance) {}

  enum class Method : std::uint8_t {
    leaves,
    inline_state,
    contents,
    /// Unequal files that could not be opened. They may differ in a timestamp only.
    unreadable,
  };
  struct Result {
    Method method;
    Difference difference;
    /// The first checkpoint's leaves, and the second's.
    Snapshot a;
    Snapshot b;
    /// Files that differ, but could not be opened.
    Strings unread;
  };
  using Pair = std::pair<const StoredCheckpoint*, const StoredCheckpoint*>;

  /// Opens, with one start of Python, all that comparing these will need.
  void prepare(const std::vector<Pair>& pairs);
  Result compare(const StoredCheckpoint& a, const StoredCheckpoint& b);
  /// The checkpoints' states with their values; empty where they cannot be read. A null gives an
  /// empty one.
  std::vector<Snapshot> values_of(const std::vector<const StoredCheckpoint*>& checkpoints);

  [[nodiscard]] const std::string& read_failure() const { return reader_.failure(); }

 private:
  [[nodiscard]] bool needs_contents(const StoredCheckpoint& a, const StoredCheckpoint& b) const;
  void load(const std::vector<const StoredCheckpoint*>& checkpoints);
  const Contents& contents_of(const StoredCheckpoint& checkpoint);

  ContentReader reader_;
  Tolerance tolerance_;
  std::map<std::pair<fs::path, std::int64_t>, Contents> contents_;
};

std::string to_string(StateComparer::Method method);

}  // namespace tpu_run
