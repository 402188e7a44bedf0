#pragma once

#include "tpu_run/remote/wire/messages.hpp"

namespace tpu_run {

/// Fills in the job's setup: the config's, or for the JAX worker one that brings Python and JAX.
void add_setup(Job& job, const Plan& plan);

}  // namespace tpu_run
