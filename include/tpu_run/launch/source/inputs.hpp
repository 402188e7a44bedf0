#pragma once

#include "tpu_run/dossier/run_record.hpp"
#include "tpu_run/os/file.hpp"

namespace tpu_run {

/// Relative to the folder.
Strings list_input_folder(const fs::path& folder);

/// Whether a relative path is one of these inputs, or below one.
bool is_within(const fs::path& path, const Strings& inputs);

/// Reads each input on all cores, unless `earlier` shows that none of its files was touched.
InputDigests hash_inputs(const Strings& inputs, const InputDigests& earlier);

}  // namespace tpu_run
