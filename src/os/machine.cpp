#include "tpu_run/os/machine.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "tpu_run/os/lock.hpp"
#include "tpu_run/os/parallel.hpp"
#include "tpu_run/os/processes.hpp"

namespace tpu_run {
namespace {

constexpr const char* kLibtpuLock = "/tmp/libtpu_lockfile";

std::string attribute(const fs::path& device, const char* name) {
  return std::string(trim(read_file_if_readable(device / name)));
}

std::optional<Chip> chip_at(const fs::path& device) {
  // Google's vendor id also covers its network and disk devices.
  static const std::map<std::string, std::string> kTpuModels{
      {"0x0027", "v2"},  {"0x005e", "v4"},  {"0x0062", "v5p"},
      {"0x0063", "v5e"}, {"0x006f", "v6e"}, {"0x0076", "tpu7x"}};
  const auto vendor = attribute(device, "vendor");
  const std::string name = device.filename();
  // Functions of one chip differ only after the dot.
  const auto address = name.substr(0, name.rfind('.'));
  if (vendor == "0x1ae0") {
    const auto model = kTpuModels.find(attribute(device, "device"));
    if (model == kTpuModels.end()) return std::nullopt;
    const bool v3 = model->second == "v2" && attribute(device, "subsystem_device") == "0x004f";
    return Chip{"tpu", v3 ? "v3" : model->second, address};
  }
  if (vendor != "0x10de" && vendor != "0x1002") return std::nullopt;
  const auto kind = attribute(device, "class");
  if (!kind.starts_with("0x03") && !kind.starts_with("0x12")) return std::nullopt;
  return Chip{"gpu", (vendor == "0x10de" ? "nvidia " : "amd ") + attribute(device, "device"),
              address};
}

bool is_numbered(std::string_view path, std::string_view prefix) {
  return path.starts_with(prefix) && parse_integer(path.substr(prefix.size()));
}

/// The rest of the first line that starts with `key`, without its separator and quotes.
std::string value_in(const fs::path& path, std::string_view key) {
  // /proc/cpuinfo is slow to produce in full on a large machine.
  std::string start(2048, '\0');
  const Fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  start.resize(
      static_cast<std::size_t>(std::max<ssize_t>(::read(fd.get(), start.data(), start.size()), 0)));
  for (const auto& line : split(start, '\n')) {
    if (line.starts_with(key))
      return replace_all(trim(line.substr(line.find_first_of(":=") + 1)), "\"", "");
  }
  return "";
}

std::optional<std::string> why_libtpu_is_locked() {
  struct stat info {};
  if (::stat(kLibtpuLock, &info) != 0) return std::nullopt;
  const Fd fd(::open(kLibtpuLock, O_RDWR | O_CLOEXEC));
  if (!fd)
    return fmt::format("{} belongs to user {}, and libtpu cannot open it", kLibtpuLock,
                       info.st_uid);
  if (const auto owner = lock_owner(fd.get()))
    return fmt::format("process {} holds {}", *owner, kLibtpuLock);
  return std::nullopt;
}

}  // namespace

std::vector<Chip> list_chips() {
  const fs::path devices = "/sys/bus/pci/devices";
  std::vector<Chip> chips;
  for (const auto& name : list_names(devices)) {
    const auto chip = chip_at(devices / name);
    if (chip && (chips.empty() || chips.back().address != chip->address)) chips.push_back(*chip);
  }
  return chips;
}

std::size_t count_chips(const std::vector<Chip>& chips, std::string_view platform) {
  return std::count_if(chips.begin(), chips.end(),
                       [&](const Chip& chip) { return chip.platform == platform; });
}

std::string_view platform_of_device(std::string_view path) {
  if (is_numbered(path, "/dev/accel") || is_numbered(path, "/dev/vfio/")) return "tpu";
  // /dev/kfd is AMD's; /dev/dxg is how WSL reaches any GPU.
  if (is_numbered(path, "/dev/nvidia") || path == "/dev/kfd" || path == "/dev/dxg") return "gpu";
  return "";
}

std::vector<DeviceHolder> list_device_holders(std::string_view platform) {
  std::vector<DeviceHolder> holders;
  for (const auto& process : all_processes()) {
    const auto files = files_held_by(process.pid);
    const auto device = std::find_if(files.begin(), files.end(), [&](const auto& file) {
      return platform_of_device(file) == platform;
    });
    if (device != files.end()) holders.push_back({process.pid, process.name, *device});
  }
  return holders;
}

std::optional<std::string> why_devices_are_busy(std::string_view platform) {
  Strings reasons;
  for (const auto& holder : list_device_holders(platform)) {
    reasons.push_back(
        fmt::format("process {} ({}) holds {}", holder.pid, holder.name, holder.device));
  }
  if (!reasons.empty()) return list_briefly(reasons);
  return platform == "tpu" ? why_libtpu_is_locked() : std::nullopt;
}

Json describe_machine() {
  utsname kernel{};
  ::uname(&kernel);
  auto chips = Json::array();
  for (const auto& chip : list_chips()) {
    chips.push_back(
        {{"platform", chip.platform}, {"model", chip.model}, {"address", chip.address}});
  }
  return {
      {"os", {{"name", value_in("/etc/os-release", "PRETTY_NAME")}, {"kernel", kernel.release}}},
      {"cpu",
       {{"model", value_in("/proc/cpuinfo", "model name")},
        {"architecture", kernel.machine},
        {"cores", core_count()}}},
      {"accelerators", chips}};
}

}  // namespace tpu_run
