#include "tpu_run/rehearse/state_comparer.hpp"

#include <array>
#include "tpu_run/dossier/elsewhere.hpp"
#include "tpu_run/os/error.hpp"

namespace tpu_run {
namespace {

using Method = StateComparer::Method;

bool both_have_leaves(const Checkpoint& a, const Checkpoint& b) {
  return !a.leaves.empty() && !b.leaves.empty();
}

Manifest relative_files(const Checkpoint& record, const Manifest& files) {
  Manifest relative;
  for (const auto& [name, digest] : files)
    relative[name == record.path ? "file"
                                 : fs::path(name).lexically_relative(record.path).string()] =
        digest;
  return relative;
}

Strings differing_files(const Manifest& a, const Manifest& b) {
  return compare_snapshots(snapshot_of_digests(a), snapshot_of_digests(b), {}).leaves;
}

StateComparer::Result result_of(Method method, Snapshot a, Snapshot b, const Tolerance& tolerance) {
  auto difference = compare_snapshots(a, b, tolerance);
  return {method, std::move(difference), std::move(a), std::move(b)};
}

}  // namespace

std::string to_string(Method method) {
  constexpr std::array kNames{"leaves", "inline state", "checkpoint contents", "checkpoint bytes"};
  return kNames.at(static_cast<std::size_t>(method));
}

bool StateComparer::needs_contents(const StoredCheckpoint& a, const StoredCheckpoint& b) const {
  if (a.record.is_inline() || b.record.is_inline()) return false;
  // A digest cannot say how far apart two leaves are, or that one is a clock.
  if (both_have_leaves(a.record, b.record)) return a.record.leaves != b.record.leaves;
  return relative_files(a.record, a.record.files) != relative_files(b.record, b.record.files);
}

void StateComparer::prepare(const std::vector<Pair>& pairs) {
  std::vector<const StoredCheckpoint*> needed;
  for (const auto& [a, b] : pairs) {
    if (needs_contents(*a, *b)) needed.insert(needed.end(), {a, b});
  }
  load(needed);
}

void StateComparer::load(const std::vector<const StoredCheckpoint*>& checkpoints) {
  std::vector<StoredCheckpoint> missing;
  for (const auto* checkpoint : checkpoints) {
    if (checkpoint == nullptr || checkpoint->record.is_inline()) continue;
    require_at_hand(checkpoint->root, checkpoint->record);
    if (contents_.try_emplace({checkpoint->root, checkpoint->record.step}).second)
      missing.push_back(*checkpoint);
  }
  auto read = reader_.read(missing);
  for (std::size_t i = 0; i < read.size(); ++i)
    contents_[{missing[i].root, missing[i].record.step}] = std::move(read[i]);
}

const Contents& StateComparer::contents_of(const StoredCheckpoint& checkpoint) {
  load({&checkpoint});
  return contents_[{checkpoint.root, checkpoint.record.step}];
}

std::vector<Snapshot> StateComparer::values_of(
    const std::vector<const StoredCheckpoint*>& checkpoints) {
  load(checkpoints);
  std::vector<Snapshot> snapshots;
  snapshots.reserve(checkpoints.size());
  for (const auto* checkpoint : checkpoints) {
    snapshots.push_back(checkpoint == nullptr ? Snapshot{}
                        : checkpoint->record.is_inline()
                            ? snapshot_of_state(checkpoint->record.state)
                            : contents_of(*checkpoint).leaves);
  }
  return snapshots;
}

StateComparer::Result StateComparer::compare(const StoredCheckpoint& a, const StoredCheckpoint& b) {
  const bool has_inline = a.record.is_inline() || b.record.is_inline();
  const bool has_leaves = both_have_leaves(a.record, b.record);
  if (has_leaves && (tolerance_.exact() || a.record.leaves == b.record.leaves)) {
    auto result = result_of(Method::leaves, snapshot_of_digests(a.record.leaves),
                            snapshot_of_digests(b.record.leaves), tolerance_);
    if (result.difference.leaves.empty()) return result;
    const auto values = values_of({&a, &b});
    for (const auto& name : compare_snapshots(values[0], values[1], tolerance_).ignored) {
      if (std::erase(result.difference.leaves, name) > 0) result.difference.ignored.push_back(name);
    }
    return result;
  }
  for (const auto* one : {&a, &b}) {
    if (const auto address = address_of(one->record); !address.empty())
      throw Error(fmt::format("{} is in a bucket, and has no digests of its leaves", address),
                  "give the state to tpu_run.saved, and both runs can be compared where they are");
  }
  if (!has_inline && !needs_contents(a, b)) return {Method::contents};
  auto values = values_of({&a, &b});
  if (has_inline)
    return result_of(Method::inline_state, std::move(values[0]), std::move(values[1]), tolerance_);
  const auto unread = differing_files(relative_files(a.record, contents_of(a).unread),
                                      relative_files(b.record, contents_of(b).unread));
  auto result =
      result_of(values[0].empty() && values[1].empty() ? Method::unreadable : Method::contents,
                values[0], values[1], tolerance_);
  result.unread = unread;
  return result;
}

}  // namespace tpu_run
