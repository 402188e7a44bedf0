#include "tpu_run/launch/checkpoints/save_pact.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <random>

namespace tpu_run {
namespace {

struct SimulatedHost {
  SavePact pact{4};
  std::int64_t step = 4;
  std::set<std::int64_t> on_disk{4};
  std::deque<std::int64_t> offers_on_their_way;
  std::deque<Settlement> answers_on_their_way;

  /// Keeps only the newest, and what the pact holds.
  void save(std::int64_t advance) {
    const auto held = pact.held();
    std::erase_if(on_disk, [&](std::int64_t saved) { return !held.contains(saved); });
    on_disk.insert(step += advance);
    pact.offer({step, step - advance});
    for (const auto offer : pact.take_offers()) offers_on_their_way.push_back(offer);
  }
};

TEST(SavePact, EveryHostHoldsTheCommonStepHoweverTheyDriftAndSkip) {
  for (unsigned seed = 0; seed < 50; ++seed) {
    std::mt19937 random(seed);
    std::deque<SimulatedHost> hosts(2 + seed % 3);
    OfferTally tally(hosts.size(), 4);
    for (int move = 0; move < 1000; ++move) {
      const auto index = random() % hosts.size();
      auto& host = hosts[index];
      if (const auto choice = random() % 5; choice == 0) {
        host.save(random() % 10 == 0 ? 2 : 1);
      } else if (choice <= 2 && !host.offers_on_their_way.empty()) {
        tally.add(index, host.offers_on_their_way.front());
        host.offers_on_their_way.pop_front();
        for (auto& each : hosts) each.answers_on_their_way.push_back(tally.settlement());
      } else if (!host.answers_on_their_way.empty()) {
        host.pact.settle(host.answers_on_their_way.front());
        host.answers_on_their_way.pop_front();
      }
      for (const auto& each : hosts) {
        ASSERT_TRUE(each.on_disk.contains(tally.settlement().common)) << seed << ", " << move;
        ASSERT_LE(each.on_disk.size(), 10) << seed << ", " << move;
      }
    }
    EXPECT_GT(tally.settlement().common, 4) << seed;
  }
}

TEST(SavePact, TheCommonStepFollowsTheSlowestHostAtAnySpeeds) {
  for (const auto& periods : {std::vector{1, 1, 3}, {5, 2, 15}, {9, 10, 12}, {1, 7, 20, 40}}) {
    std::deque<SimulatedHost> hosts(periods.size());
    OfferTally tally(hosts.size(), 4);
    for (int tick = 1; tick < 20'000; ++tick) {
      for (std::size_t index = 0; index < hosts.size(); ++index) {
        auto& host = hosts[index];
        host.pact.settle(tally.settlement());
        if (tick % periods[index] == 0) host.save(2);
        for (const auto offer : std::exchange(host.offers_on_their_way, {}))
          tally.add(index, offer);
      }
      const auto slowest = hosts.back().step;
      ASSERT_GE(tally.settlement().common, slowest < 200 ? 4 : slowest / 4) << periods.back();
    }
  }
}

}  // namespace
}  // namespace tpu_run
