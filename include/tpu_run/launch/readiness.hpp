#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tpu_run {

struct Finding {
  enum class Level : std::uint8_t { ok, note, problem };
  Level level;
  std::string name;
  std::string detail;
  std::string hint;
};

std::string to_string(Finding::Level level);

/// Imports no framework and opens no device, so it cannot disturb a running job.
/// With a `platform`, what that needs and lacks is a problem; without, it is a note.
std::vector<Finding> examine_machine(const std::string& platform, const std::string& python);

}  // namespace tpu_run
