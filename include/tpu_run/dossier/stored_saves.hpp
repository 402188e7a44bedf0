#pragma once

#include "tpu_run/dossier/checkpoint.hpp"

namespace tpu_run {

/// The records of the checkpoints that a bucket has. A host may have pruned its own since.
struct StoredSaves {
  /// That of the attempt that listed them.
  double opened_at = 0;
  Strings records;
};
void to_json(Json& json, const StoredSaves& saves);
std::vector<Checkpoint> parse_saves(const Strings& records);

// These are for one host's dossier, and need its lock.

/// Its own checkpoints and the stored ones, by step, as far as each is wholly here or stored.
std::map<std::int64_t, Checkpoint> whole_saves(const fs::path& root, const StoredSaves& stored);
/// Leaves it with a record of each of these, and of no other.
void replace_checkpoint_records(const fs::path& root, std::map<std::int64_t, Checkpoint> saves);
/// Takes back the records past that step that only elsewhere.json has, and then seals it again.
/// True if there was one.
bool reinstate_stored_saves(const fs::path& root, std::int64_t after_step);

}  // namespace tpu_run
