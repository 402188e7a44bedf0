#pragma once

#include "tpu_run/config/config.hpp"
#include "tpu_run/remote/wire/messages.hpp"

namespace tpu_run {

/// What tells a job, and the frameworks in it, its place in a slice.
Variables slice_variables(const Rendezvous& rendezvous, std::size_t index, std::size_t count,
                          const Config& config, bool on_one_machine);

/// How many ports of the first host a slice takes: one for JAX, one for torch.
constexpr std::size_t kSlicePorts = 2;

}  // namespace tpu_run
