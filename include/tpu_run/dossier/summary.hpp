#pragma once

#include "tpu_run/dossier/run_record.hpp"
#include "tpu_run/dossier/tally.hpp"
#include "tpu_run/os/file.hpp"

namespace tpu_run {

/// summary.json. `earlier_total` is the `total` of the attempt before, or null.
Json summarize(const Tally& tally, const RunRecord& run, const Json& earlier_total);
Json read_earlier_total(const fs::path& root, const RunRecord& run);

}  // namespace tpu_run
