#include "tpu_run/dossier/curve.hpp"

#include <algorithm>

#include "tpu_run/dossier/event_log.hpp"

namespace tpu_run {
namespace {

void add_point(Curve& curve, const Event& event) {
  const auto step = event.step.value_or(0);
  auto point = std::partition_point(curve.begin(), curve.end(),
                                    [&](const CurvePoint& other) { return other.step < step; });
  if (point == curve.end() || point->step != step) point = curve.insert(point, {step});
  if (event.loss) point->loss = event.loss;
  if (event.state_hash != 0) point->state = event.state_hash;
}

}  // namespace

Curve read_curve(const Dossier& dossier, const RunRecord& run) {
  Curve curve;
  for (std::int64_t attempt = 1; attempt <= run.attempt; ++attempt) {
    const auto path = attempt == run.attempt
                          ? dossier.attempt_file(run, kEventsFile)
                          : dossier.root() / history_prefix(attempt) / kEventsFile;
    bool first = true;
    read_event_log(path, [&](const Event& event) {
      if (event.kind != Event::Kind::progress) return;
      // All that an earlier attempt did from here on was lost with it.
      if (std::exchange(first, false))
        std::erase_if(curve, [&](const CurvePoint& point) { return point.step >= event.step; });
      add_point(curve, event);
    });
  }
  return curve;
}

}  // namespace tpu_run
