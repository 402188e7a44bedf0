#include "tpu_run/launch/checkpoints/save_pact.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

namespace tpu_run {
namespace {

// Bounds the room that is taken where some host never answers.
constexpr std::size_t kMostOpenOffers = 2;

}  // namespace

bool is_landmark(std::uint64_t number) {
  return number != 0 && (number >> std::countr_zero(number)) < 32;
}

void SavePact::offer(std::int64_t step) {
  const std::lock_guard lock(mutex_);
  if (step <= settled_.decided || open_.size() >= kMostOpenOffers || !open_.insert(step).second)
    return;
  untaken_.push_back(step);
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
