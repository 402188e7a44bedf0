#pragma once

#include <functional>
#include <vector>

#include "tpu_run/dossier/checkpoint.hpp"

namespace tpu_run {

/// `slice` in environment.json: a run whose hosts each have a dossier of their own in hosts/N/.
struct Slice {
  struct Member {
    std::string name;
    /// The same for two names of one machine.
    std::string machine;
    /// Which of its own attempts belongs to this attempt of the slice.
    std::int64_t attempt = 0;
  };
  std::vector<Member> hosts;
  /// The hosts were processes of one machine.
  bool rehearsed = false;
  /// They shared the first host's checkpoint folder, so only its dossier has checkpoints.
  bool shared_folder = false;

  [[nodiscard]] std::size_t saving_hosts() const { return shared_folder ? 1 : hosts.size(); }
};

void to_json(Json& json, const Slice& slice);
/// Nothing for a run on one host.
std::optional<Slice> slice_in(const Json& environment);
std::optional<Slice> read_slice(const fs::path& root);

fs::path host_folder(const fs::path& root, std::size_t index);
/// Whether the host was lost or refused before it opened this attempt of the slice.
bool missed_attempt(const fs::path& root, const Slice& slice, std::size_t index);

/// A slice's checkpoint is a folder with each host's record of that step, under this name.
std::string part_name(std::size_t index);
Checkpoint read_part(const fs::path& root, const Checkpoint& whole, std::size_t index);
/// Each host's part by its folder, relative to `root`; on one host, the checkpoint itself.
std::map<fs::path, Checkpoint> parts_of(const fs::path& root, const Checkpoint& whole);

/// A host's newest checkpoint, up to a step if one is given.
using FindPart =
    std::function<std::optional<Checkpoint>(std::size_t host, std::optional<std::int64_t> latest)>;
/// Each saving host's part of the newest step that all have; none if there is no such step.
std::vector<Checkpoint> newest_common(const Slice& slice, std::optional<std::int64_t> latest,
                                      const FindPart& find);

}  // namespace tpu_run
