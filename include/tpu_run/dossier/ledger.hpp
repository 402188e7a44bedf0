#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tpu_run/os/file.hpp"
#include "tpu_run/os/json.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

constexpr const char* kCloudFolder = "cloud";
constexpr const char* kLedgerFile = "ledger.json";
constexpr const char* kCleanupFile = "cleanup.json";
constexpr const char* kUsageFile = "usage.json";
constexpr const char* kCallsFile = "calls.jsonl";

/// What the last look for a resource found.
enum class Sighting : std::uint8_t {
  unknown,
  present,
  /// Calls that succeeded did not find it. That is absence only once its request has settled.
  not_found,
  /// The name is taken by something without our mark.
  foreign
};

/// Something in the cloud that we asked for, or that one of those makes. Times are Unix times.
struct Resource {
  std::string kind;
  std::string name;
  std::string zone;
  /// A request that was sent and not answered may still take effect until then.
  double settles_at = 0;
  /// When it was last known to exist and to be ours.
  std::optional<double> seen_at;
  std::optional<double> delete_requested_at;
  std::optional<double> absent_at;
  Sighting sighting = Sighting::unknown;
  /// Why it is not known to be gone.
  std::string problem;
  /// The numbers, in calls.jsonl, of the calls that showed it to be absent.
  std::vector<std::int64_t> proof;
  /// As `seen_at`, but by this very process. It is never written down.
  std::optional<double> seen_by_us_at;

  /// "node tpu-run-0a1b-1 in us-east5-a".
  [[nodiscard]] std::string describe() const;
};

/// One request for the accelerator, in one zone.
struct Lease {
  std::string name;
  std::string zone;
  std::optional<double> price_per_hour;
  double requested_at = 0;
  std::int64_t chips = 0;
  /// What was left of the rental's lifetime.
  double lifetime_s = 0;
  /// By then it should be gone, whatever has become of the controller.
  double ends_at = 0;
  std::optional<double> paid_from;
  /// When it was last seen to be paid for.
  double billing_at = 0;
  /// For machines that ended unseen: until when their own last word says that they were paid for.
  std::optional<double> paid_until;
  bool was_preempted = false;
  /// Why it gave no machine, if it did not.
  std::string failure;
  /// In the order in which they must be deleted.
  std::vector<Resource> resources;

  [[nodiscard]] bool is_gone() const;
  /// It is past its end, or a teardown has left something behind.
  [[nodiscard]] bool is_overdue(double now) const;
  [[nodiscard]] double paid_s(double now) const;
};

/// Where a run has been a guest: on another run's rental, or on a borrowed TPU.
struct Lodging {
  std::string rental;
  std::string run_dir;
  std::string lease;
  std::string zone;
  bool is_borrowed = false;
  /// While a job is on its way or running: when the attempt before it opened, or 0.
  std::optional<double> sent_after;
};

/// ledger.json. A resource is in it before it is requested. Every later release must read it, so
/// fields may be added, with defaults, and never renamed.
struct Ledger {
  int schema_version = 0;
  std::string id;
  /// Absolute, as it was last seen.
  std::string run_dir;
  std::string gcloud_version;
  std::string project;
  std::string route;
  std::string accelerator;
  std::int64_t hosts = 1;
  double lifetime_s = 0;
  double patience_s = 0;
  std::vector<Lease> leases;
  /// `cloud.bucket`, and the run's own folder in it; both empty with none.
  std::string bucket;
  std::string address;
  /// The last lease is meant to stay, for `keep_s` after each job or else for its lifetime.
  bool is_held = false;
  std::optional<double> keep_s;
  /// A job has been sent, and has not come home.
  bool has_job = false;
  /// The dossier of that job, if it is a guest's.
  std::string guest_dir;
  std::optional<Lodging> lodging;
  /// It stands for a TPU of the user's own, and so has no resource.
  bool is_borrowed = false;
  /// Why the last controller gave up, if it did.
  std::string failure;

  [[nodiscard]] bool is_gone() const;
  /// Not so if all that remains is a template or the like.
  [[nodiscard]] bool may_have_machines() const;
  [[nodiscard]] bool is_overdue(double now) const;
  [[nodiscard]] double paid_s(double now) const;
  /// In US dollars; nothing if time was paid for at an unknown price.
  [[nodiscard]] std::optional<double> cost(double now) const;
};

/// Throws Error for a ledger that is damaged or of a later format.
Ledger read_ledger(const fs::path& path);
Ledger parse_ledger(const Json& record, const std::string& origin);
std::string serialize(const Ledger& ledger);

/// What a ledger shows of the cleanup.
struct Cleanup {
  std::size_t resources = 0;
  /// Still there after we tried to remove it.
  Strings remaining;
  /// Neither that, nor shown to be absent.
  Strings unconfirmed;

  [[nodiscard]] bool is_proven() const {
    return resources > 0 && remaining.empty() && unconfirmed.empty();
  }
};
Cleanup judge_cleanup(const Ledger& ledger);
/// cleanup.json.
Json describe_cleanup(const Ledger& ledger, double now);

}  // namespace tpu_run
