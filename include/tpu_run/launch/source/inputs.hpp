#pragma once

#include "tpu_run/dossier/run_record.hpp"

namespace tpu_run {

/// Reads each input on all cores, unless `earlier` shows that none of its files was touched.
InputDigests hash_inputs(const Strings& inputs, const InputDigests& earlier);

}  // namespace tpu_run
