#include "tpu_run/launch/checkpoints/restore.hpp"

#include <gtest/gtest.h>

#include "tpu_run/dossier/event_log.hpp"
#include "tpu_run/dossier/names.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run {
namespace {

/// The job deleted step 2, and the launcher crashed before it had committed 4 and 6.
void crash_with_uncommitted_saves(const fs::path& root) {
  const Checkpoint pruned{.step = 2, .path = "step-2", .files = {{"step-2", sha256("2")}}};
  write_file(root / kCheckpointFile, pruned.serialize());
  fs::create_directory(root / kCheckpointsFolder);
  EventWriter events(root);
  for (const int step : {4, 6}) {
    const auto path = fmt::format("step-{}", step);
    write_file(root / kCheckpointsFolder / path, std::to_string(step));
    const auto line = compact_json({{"event", "checkpoint"}, {"step", step}, {"path", path}});
    events.add(parse_event(line).event);
  }
  events.flush();
}

TEST(RestorePoint, AnUncommittedSaveIsTakenOnlyUpToTheSlicesStep) {
  const TempFolder folder("restore");
  crash_with_uncommitted_saves(folder.path());
  const auto found = [&](std::optional<std::int64_t> slice_step) {
    const auto point =
        find_restore_point(folder.path(), {.status = Status::crashed}, {}, "", 0, slice_step);
    return point.checkpoint ? point.checkpoint->step : 0;
  };
  EXPECT_EQ(found(std::nullopt), 6);
  EXPECT_EQ(found(6), 6);
  EXPECT_EQ(found(5), 4);
  EXPECT_EQ(found(3), 0);
}

}  // namespace
}  // namespace tpu_run
