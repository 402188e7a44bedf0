#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "tpu_run/os/json.hpp"

namespace tpu_run {

/// An accelerator that the kernel lists.
struct Chip {
  std::string platform;  ///< "tpu" or "gpu".
  std::string model;
  std::string address;
};

std::vector<Chip> list_chips();
std::size_t count_chips(const std::vector<Chip>& chips, std::string_view platform);
/// "tpu" or "gpu" for an accelerator's device file; empty for any other path.
std::string_view platform_of_device(std::string_view path);

struct DeviceHolder {
  pid_t pid = 0;
  std::string name;
  std::string device;
};
/// Other users' processes show only to root, so an empty list does not mean that all is free.
std::vector<DeviceHolder> list_device_holders(std::string_view platform);
/// One line on what would keep a new job from these devices, as far as this user can see.
std::optional<std::string> why_devices_are_busy(std::string_view platform);

/// `os`, `cpu` and `accelerators`.
Json describe_machine();

}  // namespace tpu_run
