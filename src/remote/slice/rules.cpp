#include "tpu_run/remote/slice/rules.hpp"

#include <algorithm>
#include <csignal>

namespace tpu_run {
namespace {

constexpr double kRehearsalPatienceS = 20;

/// The lower, the better it explains why the slice ended.
int blame_rank(const std::optional<RunRecord>& run, bool was_first, bool were_stopped) {
  if (!run) return were_stopped ? 6 : 0;
  if (run->status == Status::preempted) return -1;
  if (run->status == Status::completed) return 8;
  if (run->cause == "slice_failed") return 7;
  // Nobody saw when it died, and nothing that its peers do can kill a launcher.
  if (run->status == Status::crashed) return 1;
  if (interruptions_by_name().contains(run->cause) && run->cause != "timeout") return 2;
  // Its peers may report their broken connections before its own end is seen.
  if (run->status == Status::failed && run->returncode == -SIGKILL) return 3;
  return was_first ? 4 : 5;
}

}  // namespace

SliceOrders orders_for(const std::vector<Report>& reports, std::size_t interrupted_hosts,
                       double now) {
  SliceOrders orders;
  for (std::size_t index = 0; index < reports.size(); ++index) {
    const auto& at = reports[index].trouble_at;
    if (at && (!orders.first || at < reports[*orders.first].trouble_at)) orders.first = index;
  }
  const auto refused = [](const Report& report) { return report.is(HostState::Stage::refused); };
  if (std::any_of(reports.begin(), reports.end(), refused)) return {true, true, orders.first};
  if (!orders.first) return orders;
  const auto& first = reports[*orders.first];
  const auto is_going = [](const Report& report) {
    return !report.trouble_at && !(report.state && report.state->over);
  };
  if (std::any_of(reports.begin(), reports.begin() + static_cast<std::ptrdiff_t>(interrupted_hosts),
                  is_going) &&
      now < *first.trouble_at + kRehearsalPatienceS)
    return orders;
  return {true, first.state->failed, orders.first};
}

std::size_t deciding_host(const std::vector<std::optional<RunRecord>>& runs,
                          std::optional<std::size_t> first_in_trouble, bool were_stopped) {
  std::size_t best = 0;
  const auto rank = [&](std::size_t index) {
    return blame_rank(runs[index], index == first_in_trouble, were_stopped);
  };
  for (std::size_t index = 1; index < runs.size(); ++index) {
    if (rank(index) < rank(best)) best = index;
  }
  return best;
}

}  // namespace tpu_run
