#include "tpu_run/launch/checkpoints/save_pact.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace tpu_run {
namespace {

constexpr std::size_t kMostOpenOffers = 8;
// A host that has offered nothing yet may never save at all.
constexpr std::size_t kMostOffersToSilence = 2;
constexpr std::int64_t kLandmarksPerDoubling = 16;

}  // namespace

bool SavedStep::is_on_grid(std::int64_t spacing) const {
  const auto shift =
      std::bit_width(static_cast<std::uint64_t>(std::max<std::int64_t>(spacing, 1))) - 1;
  return step >> shift > previous >> shift;
}

bool SavePact::is_landmark(const SavedStep& save) const {
  return save.is_on_grid((save.step - start_) / kLandmarksPerDoubling);
}

void SavePact::offer(const SavedStep& save) {
  const std::lock_guard lock(mutex_);
  const auto lead = save.step - settled_.decided;
  const auto most = settled_.decided == start_ ? kMostOffersToSilence : kMostOpenOffers;
  if (lead <= 0 || !save.is_on_grid(lead / 2) || open_.size() >= most ||
      !open_.insert(save.step).second)
    return;
  untaken_.push_back(save.step);
  write_all(news_.writer.get(), "!", "a pipe");
}

std::set<std::int64_t> SavePact::held() const {
  const std::lock_guard lock(mutex_);
  auto held = open_;
  held.insert(settled_.common);
  return held;
}

std::vector<std::int64_t> SavePact::take_offers() {
  const std::lock_guard lock(mutex_);
  std::array<char, kMostOpenOffers> pokes{};
  news_.read(pokes);
  return std::exchange(untaken_, {});
}

void SavePact::settle(const Settlement& settlement) {
  const std::lock_guard lock(mutex_);
  settled_ = settlement;
  open_.erase(open_.begin(), open_.upper_bound(settled_.decided));
}

void OfferTally::add(std::size_t host, std::int64_t step) {
  if (host >= newest_.size() || step <= newest_[host]) return;
  newest_[host] = step;
  if (++holders_[step] == newest_.size()) settled_.common = step;
  settled_.decided = std::ranges::min(newest_);
  holders_.erase(holders_.begin(), holders_.upper_bound(settled_.decided));
}

}  // namespace tpu_run
