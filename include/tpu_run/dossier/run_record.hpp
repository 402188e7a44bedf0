#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "tpu_run/dossier/names.hpp"
#include "tpu_run/os/json.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

enum class Status : std::uint8_t {
  running,
  completed,
  failed,
  timed_out,
  stalled,
  stopped,
  preempted,
  crashed
};

std::string to_string(Status status);
void to_json(Json& json, Status status);
void from_json(const Json& json, Status& status);

/// What a job is, as far as a resume cares.
struct Identity {
  std::string worker_hash;
  std::string config_hash;
  std::string data_hash;
};

struct InputDigest {
  std::string sha256;
  /// A digest of the files' metadata. While it is the same, they are not read again.
  std::string stamp;
};
using InputDigests = std::map<std::string, InputDigest>;

/// run.json: one attempt.
struct RunRecord {
  /// 0 for a folder that the guide's Python launcher wrote.
  int schema_version = 0;
  std::string run_id;
  std::int64_t attempt = 1;
  Status status = Status::running;
  std::string platform;
  std::optional<std::int64_t> target_step;
  std::int64_t resume_step = 0;
  std::optional<std::int64_t> checkpoint_step;
  /// Unix time.
  double opened_at = 0;
  std::optional<double> wall_s;
  /// The exit code, or minus the signal.
  std::optional<int> returncode;
  /// One word for programs on why it did not complete; `reason` and `hint` are for people.
  std::string cause;
  std::string reason;
  std::string hint;
  std::string stderr_tail;
  /// The worker is known to report steps, so that none reported means none made.
  bool counts_steps = false;
  /// The worker's reports can tell whether it reached the target.
  bool target_checked = false;
  /// This attempt ran nothing: the one before had already saved at the target.
  bool sealed_only = false;
  /// In a rehearsal: whether the job read the files that it was to restore.
  std::optional<bool> read_checkpoint;
  std::int64_t bad_events = 0;
  Identity identity;
  InputDigests inputs;
  Strings allowed_changes;
  Strings environment_changes;
  /// Every difference from a manifest that was ever found. Never cleared.
  Strings mismatches;
  /// Links, pipes and the like, which a manifest cannot list.
  Strings unhashed;
};

void to_json(Json& json, const RunRecord& run);
void from_json(const Json& json, RunRecord& run);

/// Throws Error for a record of a later format than this build's.
void require_known_schema(const Json& record, const std::string& origin);

}  // namespace tpu_run
