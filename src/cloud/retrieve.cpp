#include "tpu_run/cloud/retrieve.hpp"

#include <algorithm>
#include <utility>

#include "tpu_run/bucket/restore.hpp"
#include "tpu_run/cloud/rental.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/remote/homecoming.hpp"

namespace tpu_run::cloud {
namespace {

constexpr double kLockPatienceS = 60;

Verdict verdict_on(Machines machines, const bucket::Index& index) {
  if (machines != Machines::were_deleted) return preempted();
  return {
      Status::crashed, bucket::kMachineDeleted,
      "its machine was deleted before the job had ended" +
          (index.written_at > 0 ? ", and last uploaded at " + format_utc(index.written_at) : ""),
      ""};
}

/// Beside the dossier, whose manifest would not cover them.
fs::path folder_for_dropped_weights(const fs::path& root) {
  const auto folder = (fs::absolute(root).lexically_normal() / "").parent_path();
  return fs::path(folder.string() + ".kept") / format_utc(unix_time_s(), "%Y%m%dT%H%M%SZ");
}

class Retrieval {
 public:
  Retrieval(Depot& depot, const Depot::Contents& contents, const fs::path& root)
      : depot_(depot), contents_(contents), root_(root), is_slice_(contents.ledger.hosts > 1) {
    for (std::size_t host = 0; std::cmp_less(host, contents.ledger.hosts); ++host) {
      const auto index = contents.hosts.find(host);
      parts_.push_back({is_slice_ ? host_folder(root, host) : root,
                        bucket::shelf_of(depot.address, std::to_string(host)),
                        index == contents.hosts.end() ? bucket::Index{} : index->second});
    }
  }

  [[nodiscard]] bool has_news() const {
    return (is_slice_ ? contents_.own : parts_.front().index).opened_at > bucket::opened_at(root_);
  }

  void require_ancestor() const {
    if (!has_news()) return;
    const auto& first = parts_.front();
    bucket::require_ancestor(depot_.store, is_slice_ ? own_shelf() : first.shelf,
                             is_slice_ ? contents_.own : first.index, root_);
  }

  void run(Machines machines) {
    require_ancestor();
    if (!is_away(root_))
      write_atomically(root_, kAwayFile, pretty_json({{"hosts", "a rented TPU"}}));
    if (is_slice_ && has_news()) {
      bucket::adopt(depot_.store, own_shelf(), contents_.own, root_, {kHostsFolder, kCloudFolder},
                    aside_);
      fs::create_directories(root_ / kHostsFolder);
    }
    bool have_ended = true;
    for (const auto& part : parts_) have_ended = update(part) && have_ended;
    if (is_slice_ && !is_open()) have_ended = false;
    have_ended || machines != Machines::may_live ? seal(machines) : show_progress();
  }

 private:
  struct Part {
    fs::path folder;
    std::string shelf;
    bucket::Index index;
  };

  [[nodiscard]] std::string own_shelf() const {
    return bucket::shelf_of(depot_.address, bucket::kController);
  }

  static bool is_running(const fs::path& folder) {
    return bucket::opened_at(folder) > 0 && Dossier(folder).stored_run().status == Status::running;
  }

  [[nodiscard]] bool is_open() const { return is_running(root_); }

  /// Whether a host's dossier is of the slice's last attempt.
  [[nodiscard]] bool is_in_step(const Part& part) const {
    const auto slice = read_slice(root_);
    const auto host = static_cast<std::size_t>(&part - parts_.data());
    return !is_slice_ || (slice && !missed_attempt(root_, *slice, host));
  }

  /// Returns whether that host has uploaded its last.
  bool update(const Part& part) {
    const auto& [folder, shelf, index] = part;
    const auto ticket = ticket_of(root_);
    const double ours = bucket::opened_at(folder);
    // Otherwise it is of a job that had come home before this one was sent.
    const bool is_this_job =
        index.attempt > 0 && index.opened_at == ours && (ticket.empty() || ticket == index.ticket);
    const bool is_taken =
        index.opened_at > ours || (is_this_job && (index.is_final || is_running(folder)));
    if (is_taken)
      bucket::adopt(depot_.store, shelf, index, folder, {kCloudFolder},
                    is_slice_ ? aside_ / folder.lexically_relative(root_) : aside_);
    const auto saves = is_slice_ ? StoredSaves{index.opened_at, index.saves} : StoredSaves{};
    if (is_dossier(folder)) bucket::list_weights({shelf, index.weights, saves}, folder);
    return is_taken && index.is_final && is_in_step(part);
  }

  void show_progress() {
    for (const auto& part : parts_) {
      if (is_running(part.folder)) bucket::rebuild_saves(depot_.store, part.index, part.folder);
    }
    const auto slice = read_slice(root_);
    if (!slice || !is_open()) return;
    SliceLogs logs(root_, parts_.size());
    for (std::size_t host = 0; host < parts_.size(); ++host) {
      if (is_in_step(parts_[host])) logs.take_news(host);
    }
    commit_common_step(root_, *slice);
  }

  void seal(Machines machines) {
    for (const auto& part : parts_) {
      if (bucket::opened_at(part.folder) > 0 && !bucket::is_whole(part.folder))
        bucket::seal_lost(depot_.store, part.index, part.folder, verdict_on(machines, part.index));
      if (is_slice_ && !is_dossier(part.folder)) fs::remove_all(part.folder);
    }
    if (!is_dossier(root_)) return mark_home(root_);
    if (is_slice_) seal_slice(root_, {.was_lost = machines != Machines::were_deleted});
    bring_home(root_, std::nullopt, {});
  }

  Depot& depot_;
  const Depot::Contents& contents_;
  const fs::path& root_;
  fs::path aside_ = folder_for_dropped_weights(root_);
  bool is_slice_;
  std::vector<Part> parts_;
};

}  // namespace

bool retrieve(Depot& depot, const Depot::Contents& contents, const fs::path& root,
              Machines machines) {
  Retrieval retrieval(depot, contents, root);
  if (!is_away(root) && !retrieval.has_news()) return false;
  std::optional<Lock> lock;
  if (!wait_until([&] { return (lock = Lock::acquire(root / kLockFile)).has_value(); },
                  kLockPatienceS))
    refuse_busy(root);
  if (is_away(root) || retrieval.has_news()) depot.persist([&] { retrieval.run(machines); });
  return true;
}

void learn_from(const Depot::Contents& contents, Ledger& ledger) {
  const auto& theirs = contents.ledger;
  if (theirs.id != ledger.id)
    throw Error(fmt::format("{} holds another run", ledger.address), "restore cloud/ledger.json");
  if (theirs.leases.size() > ledger.leases.size()) {
    ledger.route = theirs.route;
    ledger.accelerator = theirs.accelerator;
    ledger.is_held = theirs.is_held;
  }
  const auto known = std::exchange(ledger.lodging, theirs.lodging);
  if (known && ledger.lodging && known->rental == ledger.lodging->rental)
    ledger.lodging->run_dir = known->run_dir;
  for (std::size_t number = 0; number < theirs.leases.size(); ++number) {
    auto lease = theirs.leases[number];
    distrust(lease);
    if (number == ledger.leases.size()) {
      ledger.leases.push_back(std::move(lease));
    } else if (lease.is_gone() && !ledger.leases[number].is_gone()) {
      ledger.leases[number] = std::move(lease);
    }
  }
  // Only its hosts' last word shows the end of a lease, and not even that if a guest could follow.
  const auto has_ended = [](const auto& host) { return host.second.is_final; };
  const bool is_end_known = !theirs.keep_s && !theirs.is_held &&
                            std::all_of(contents.hosts.begin(), contents.hosts.end(), has_ended) &&
                            std::ssize(contents.hosts) == theirs.hosts;
  for (auto& lease : ledger.leases) {
    for (const auto& [host, index] : contents.hosts) {
      if (index.lease != lease.name || lease.resources.empty()) continue;
      lease.resources.front().settles_at = 0;
      lease.paid_from = lease.paid_from.value_or(index.paid_from);
      if (is_end_known && index.written_at > lease.billing_at)
        lease.paid_until = std::max(lease.paid_until, index.paid_until);
    }
  }
}

}  // namespace tpu_run::cloud
