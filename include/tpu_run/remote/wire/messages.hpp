#pragma once

#include <optional>
#include <vector>

#include "tpu_run/launch/plan.hpp"
#include "tpu_run/remote/tenancy.hpp"
#include "tpu_run/remote/wire/channel.hpp"

namespace tpu_run {

/// The hidden command that makes tpu-run the far end of a conversation, and its first line.
constexpr const char* kServeCommand = "__serve";
constexpr const char* kGreeting = "tpu-run: serving";

/// Names one try at starting one attempt on one host. However often it is sent, it starts once.
struct TicketName {
  std::string run_id;
  std::string ticket;
  std::size_t index = 0;
  /// Where the host keeps the run, if not in its own home.
  std::string base;

  /// Relative to the base.
  [[nodiscard]] fs::path folder() const;
};

struct Opening {
  TicketName name;
  /// Whether we can send the job. If not, one that has not arrived is cancelled.
  bool brings_job = false;
  /// For a host that is this very machine: the dossier to write, and no files travel.
  std::string local_root;
};

/// All that a host needs to run the job. It holds secrets, and is never written down.
struct Job {
  Json config;
  /// The secrets that the job is given, and the other values that its records must not hold.
  Variables secrets;
  Strings masked;
  /// Which of the offered files are not source.
  Strings inputs;
  Json git;
  Json recovery;
  Strings setup;
  /// A digest of all that `setup` depends on.
  std::string setup_content;
  double setup_timeout = 0;
  bool resume = false;
  Strings allow_change;
  Strings not_ours;
  /// Empty outside a rehearsal.
  std::string interruption;
  std::size_t host_count = 1;
  bool in_slice = false;
  /// What the launchers of a slice know each other by.
  std::string password;
  std::int64_t slice_step = 0;
  bool slice_went_back = false;
  bool follows_leader = false;
  /// The slice's record of that step for this host, if any.
  std::string slice_part;
  bool shares_folder = false;
  std::optional<Tenancy> tenancy;

  [[nodiscard]] bool has_bucket() const { return tenancy && !tenancy->bucket.empty(); }
};

/// How the hosts of a slice find each other. It is also the signal to start.
struct Rendezvous {
  std::string address;
  /// For the job, and for the launchers.
  std::vector<int> ports;
  int peer_port = 0;
  std::string leader_root;
};

/// Orders only grow, so all of them can be sent again on each connection.
struct Orders {
  std::optional<Rendezvous> go;
  bool stop = false;
  /// With no time to save.
  bool abort = false;
};

/// Where a ticket stands on its host.
struct HostState {
  enum class Stage : std::uint8_t { absent, preparing, ready, started, refused };
  Stage stage = Stage::absent;
  /// Nothing of it runs, or ever will again.
  bool over = false;
  bool completed = false;
  bool has_go = false;
  /// How long ago the job failed or began to stop.
  std::optional<double> trouble_age_s;
  bool failed = false;
  /// What is amiss with its uploads, if anything.
  std::string remark;

  // Once it is ready.
  std::int64_t attempt = 0;
  std::string machine;
  Rendezvous offer;

  // If it was refused.
  std::string cause;
  std::string error;
  std::string hint;
};

// The causes of a run whose job never started.
constexpr const char* kSetupFailed = "setup_failed";
constexpr const char* kStoppedEarly = "stopped_early";
constexpr const char* kNeverStarted = "never_started";
/// The cause of a slice in which only some hosts may have started.
constexpr const char* kHostNotStarted = "host_not_started";

/// `setup` did not succeed; its log has the rest.
class SetupFailed : public Error {
  using Error::Error;
};

class StoppedEarly : public Error {
 public:
  StoppedEarly() : Error("it was stopped before the job started", "launch it again") {}
};

/// The state of a ticket whose job will never start, for this reason.
HostState refusal(const std::exception& why);

void to_json(Json& json, const Opening& value);
void from_json(const Json& json, Opening& value);
void to_json(Json& json, const Job& value);
void from_json(const Json& json, Job& value);
void to_json(Json& json, const Orders& value);
void from_json(const Json& json, Orders& value);
void to_json(Json& json, const HostState& value);
void from_json(const Json& json, HostState& value);

}  // namespace tpu_run
