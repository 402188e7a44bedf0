#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "tpu_run/dossier/checkpoint.hpp"
#include "tpu_run/launch/checkpoints/layouts.hpp"
#include "tpu_run/os/environment.hpp"

namespace tpu_run {

struct Plan;
class SavePact;

/// The saves of a job whose checkpoint folder is in a bucket. None of these waits, until the end.
class BucketSaves {
 public:
  virtual ~BucketSaves() = default;

  [[nodiscard]] virtual std::string address() const = 0;
  /// The job says that it has saved there. The event's path is an address, or relative to the
  /// folder's.
  virtual void take_report(std::int64_t step, const Json& event) = 0;
  /// A `checkpoint` event for each save that is newly found whole.
  virtual Strings take_events(const LayoutWatcher::Signs& signs) = 0;
};

/// What a launcher is told when its job was planned by another tpu-run: it runs on an SSH host, or
/// as one host of a slice.
struct Assignment {
  std::string run_id;
  /// The sender has chosen these, and knows their checkout.
  Strings source;
  Json git;
  std::optional<std::string> setup_log;
  /// For the job: its place in a slice.
  Variables variables;
  /// In a slice: the step that every host has saved, or 0.
  std::optional<std::int64_t> slice_step;
  bool slice_went_back = false;

  /// The slice's record of that step for this host, if any.
  std::optional<Checkpoint> slice_part;
  /// Where nothing but the hosts' own disks keeps the step that they have in common.
  SavePact* save_pact = nullptr;
  /// Where all hosts share one checkpoint folder, the first commits for all, and the others follow.
  std::optional<fs::path> leader_root;
  /// Told as soon as the job has failed or is being stopped, and again after that.
  std::function<void(bool failed)> on_trouble;
  /// Called before the seal, with the Unix time at which the attempt opened.
  std::function<void(const Plan&, double opened_at)> after_job;
  /// Asked on a signal. With another host gone, a job that waits for it cannot save.
  std::function<bool()> must_end_at_once;
  /// Asked on a signal, on a rented machine: whether it comes from that machine's shutdown.
  std::function<bool()> is_preemption;

  /// Of the inputs that are in a bucket.
  InputDigests bucket_inputs;
  std::shared_ptr<BucketSaves> bucket_saves;
};

}  // namespace tpu_run
