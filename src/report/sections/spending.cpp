#include "tpu_run/report/spending.hpp"

#include "tpu_run/os/clock.hpp"
#include "tpu_run/report/sections.hpp"
#include "tpu_run/report/wording.hpp"

namespace tpu_run::report {
namespace {

constexpr std::size_t kMostLeasesListed = 12;

Html describe(const Ledger& ledger, const Lease& lease, double now) {
  const auto price =
      lease.price_per_hour ? money(*lease.price_per_hour) + " an hour" : "an unknown price";
  auto text = html("{} in {}, by {}: ", ledger.accelerator, lease.zone, ledger.route);
  text += lease.paid_from ? html("{} paid, at {}", duration(lease.paid_s(now)), price)
                          : html("nothing paid");
  if (!lease.failure.empty()) text += html("; {}", lease.failure);
  if (!lease.is_gone()) text += html(R"(; <b class="failed">not shown to be gone</b>)");
  return text;
}

Html leases(const Story& story, double now) {
  if (!story.rental)
    return html(R"(<p class="note">It rented no machine of its own, so it has no cost.</p>)");
  Html items;
  std::size_t count = 0;
  for (const auto& lease : story.rental->leases) {
    if (++count <= kMostLeasesListed || !lease.is_gone())
      items += html("<li>{}</li>", describe(*story.rental, lease, now));
  }
  if (count > kMostLeasesListed) items += html("<li>{} requests in all</li>", count);
  return html(R"(<ul class="note">{}<li>Costs are estimates, for the chips alone.</li></ul>)",
              items);
}

Html breakdown(const Story& story) {
  const double now = unix_time_s();
  const auto spending = spending_of(story, now);
  const double total = spending.seconds.total();
  if (total <= 0) return {};
  Html bar;
  Html items;
  for (std::size_t phase = 0; phase < kPhaseNames.size(); ++phase) {
    const double seconds = spending.seconds.amounts.at(phase);
    if (seconds < total * 1e-6) continue;
    const double percent = 100 * seconds / total;
    bar += html(R"(<i class="phase{}" style="flex-grow:{:.3f}" title="{}"></i>)", phase, percent,
                kPhaseNames.at(phase));
    items += html(R"(<li class="phase{}"><span>{}</span><b>{}</b><small>{}%{}</small></li>)", phase,
                  kPhaseNames.at(phase), duration(seconds), percent < 1 ? "<1" : whole(percent),
                  spending.dollars ? " · " + money(spending.dollars->amounts.at(phase)) : "");
  }
  return html(R"(<div class="bar">{}</div><ul class="phases">{}</ul>{})", bar, items,
              leases(story, now));
}

}  // namespace

Html spending_section(const Stories& stories) {
  return section("spending", "Time and money", for_each_run(stories, breakdown));
}

}  // namespace tpu_run::report
