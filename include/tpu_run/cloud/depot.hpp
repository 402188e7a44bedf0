#pragma once

#include <map>

#include "tpu_run/bucket/index.hpp"
#include "tpu_run/cloud/gcloud_store.hpp"
#include "tpu_run/dossier/ledger.hpp"

namespace tpu_run::cloud {

/// Another controller has taken the run.
class Superseded : public bucket::Denied {
 public:
  explicit Superseded(const std::string& address);
};

/// A run's folder in its bucket, as a controller uses it. The controller's index holds the ledger,
/// and is only ever replaced by one who has seen its last version. So a run has one controller.
class Depot {
 public:
  /// Failures that may pass are waited out for `patience_s`. Throws Error.
  Depot(const std::string& project, const std::string& address, double patience_s);

  struct Contents {
    Ledger ledger;
    /// The dossier of a slice without its hosts', and cloud/calls.jsonl.
    bucket::Index own;
    std::map<std::size_t, bucket::Index> hosts;
    /// We wrote the ledger.
    bool is_ours = false;
  };
  /// Nothing if no run is there.
  std::optional<Contents> read();
  /// The same, after which write() takes the run from whoever had it, unless that would lose a
  /// lease.
  std::optional<Contents> read_to_take_over();

  enum class With : std::uint8_t { nothing_more, slice, calls };
  /// Those files are taken from the ledger's dossier. Throws Superseded or Error.
  void write(Ledger ledger, With files = With::nothing_more);

  /// Calls `work` until it succeeds, or the patience ends.
  void persist(const std::function<void()>& work);

  const std::string address;
  GcloudStore store;

 private:
  std::optional<Contents> read_once();
  void add_files(const fs::path& root, With files);

  double patience_s_;
  std::string name_;
  std::string generation_ = "0";
  std::size_t leases_read_ = 0;
  bucket::Index own_;
};

}  // namespace tpu_run::cloud
