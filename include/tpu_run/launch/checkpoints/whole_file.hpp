#pragma once

#include <optional>

#include "tpu_run/os/file.hpp"

namespace tpu_run {

/// Whether a file ends where its format says that it does: zip (torch, npz) and safetensors.
/// An empty file is not whole. Nothing for any other format.
std::optional<bool> is_whole(const fs::path& path, std::uint64_t size);

}  // namespace tpu_run
