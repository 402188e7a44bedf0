#include "tpu_run/dossier/slice.hpp"

#include "tpu_run/dossier/names.hpp"
#include "tpu_run/os/limits.hpp"

namespace tpu_run {

void to_json(Json& json, const Slice& slice) {
  json = {{"rehearsed", slice.rehearsed}, {"shared_folder", slice.shared_folder}};
  for (const auto& host : slice.hosts)
    json["hosts"].push_back(
        {{"name", host.name}, {"machine", host.machine}, {"attempt", host.attempt}});
}

std::optional<Slice> slice_in(const Json& environment) {
  const auto& record = member(environment, "slice");
  const auto& hosts = member(record, "hosts");
  if (!hosts.is_array() || hosts.empty()) return std::nullopt;
  require_range("the number of a slice's hosts", std::ssize(hosts), 1, kMaxHosts);
  Slice slice{.rehearsed = member(record, "rehearsed") != false,
              .shared_folder = member(record, "shared_folder") == true};
  for (const auto& host : hosts) {
    slice.hosts.push_back({json_text(member(host, "name")), json_text(member(host, "machine")),
                           parse_integer(json_text(member(host, "attempt"))).value_or(0)});
  }
  return slice;
}

std::optional<Slice> read_slice(const fs::path& root) {
  if (!fs::is_directory(root / kHostsFolder)) return std::nullopt;
  return slice_in(read_json_object_if_any(root / kEnvironmentFile));
}

fs::path host_folder(const fs::path& root, std::size_t index) {
  return root / kHostsFolder / std::to_string(index);
}

bool missed_attempt(const fs::path& root, const Slice& slice, std::size_t index) {
  const auto run = try_read_json(host_folder(root, index) / kRunFile);
  return member(run, "attempt") != slice.hosts.at(index).attempt;
}

std::string part_name(std::size_t index) { return fmt::format("host-{}.json", index); }

Checkpoint read_part(const fs::path& root, const Checkpoint& whole, std::size_t index) {
  return read_checkpoint(root / whole.files_folder() / whole.path / part_name(index));
}

std::vector<Checkpoint> newest_common(const Slice& slice, std::optional<std::int64_t> latest,
                                      const FindPart& find) {
  std::vector<Checkpoint> parts;
  while (parts.size() < slice.saving_hosts()) {
    auto part = find(parts.size(), latest);
    if (!part) return {};
    if (std::exchange(latest, part->step) != part->step && !parts.empty()) {
      parts.clear();
    } else {
      parts.push_back(std::move(*part));
    }
  }
  return parts;
}

std::map<fs::path, Checkpoint> parts_of(const fs::path& root, const Checkpoint& whole) {
  const auto slice = read_slice(root);
  if (!slice) return {{"", whole}};
  std::map<fs::path, Checkpoint> parts;
  for (std::size_t index = 0; index < slice->saving_hosts(); ++index)
    parts[host_folder("", index)] = read_part(root, whole, index);
  return parts;
}

}  // namespace tpu_run
