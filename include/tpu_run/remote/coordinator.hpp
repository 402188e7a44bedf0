#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "tpu_run/os/signals.hpp"
#include "tpu_run/remote/link.hpp"
#include "tpu_run/remote/slice/logs.hpp"
#include "tpu_run/remote/slice/record.hpp"
#include "tpu_run/remote/view.hpp"
#include "tpu_run/remote/whereabouts.hpp"

namespace tpu_run {

/// Sees one attempt through on all of its hosts: a link to each, and one loop that starts them
/// together, ends them together, and listens to the user.
class Coordinator {
 public:
  enum class Purpose : std::uint8_t {
    launch,
    follow,
    /// Until the mirror has caught up.
    fetch,
    stop,
    /// Stops the hosts and fetches nothing, since another process holds the mirror.
    stop_only,
  };

  Coordinator(fs::path root, Whereabouts whereabouts, Purpose purpose, const Watch& watch,
              SignalInbox& signals);

  struct Result {
    bool still_running = false;
    /// Why a host did not start, behind its name.
    std::optional<Error> refusal;
    std::string refusal_cause;
    std::string setup_log;
    /// Whether any host may have started.
    bool opened = false;
    /// Nobody had asked for a stop, but not all hosts of the slice could start.
    bool gave_up_start = false;
    std::optional<std::size_t> first_in_trouble;
    std::optional<int> signal;
  };
  /// `parcel` and `jobs`, one for each host, are for a launch. Throws StillAway.
  Result run(const Parcel* parcel = nullptr, const std::vector<Job>& jobs = {}, Logins logins = {});

 private:
  using Reports = std::vector<Report>;
  [[nodiscard]] Errand errand_for(std::size_t index) const;
  void listen(const Reports& reports);
  void lead_slice(const Reports& reports);
  void start_slice(const Reports& reports);
  void show(const Reports& reports);
  void tell_connections(const Reports& reports);
  void let_go_if_due(const Reports& reports);
  void note_refusal(const Reports& reports);
  void order(bool abort);
  void give_up_start();
  void note(std::string message);
  [[nodiscard]] Error about(std::size_t index, const Error& error) const;
  [[noreturn]] void let_go(const Error& why) const;

  fs::path root_;
  Whereabouts whereabouts_;
  Purpose purpose_;
  const Watch& watch_;
  SignalInbox& signals_;
  const Plan* plan_ = nullptr;
  bool shared_folder_ = false;
  Result result_;
  Orders orders_;
  double go_at_ = 0;
  bool all_told_to_go_ = false;
  bool announced_ = false;
  std::optional<double> stop_asked_at_;
  std::string unreachable_;
  std::size_t setup_shown_ = 0;
  std::optional<Slice> slice_;
  std::optional<SliceLogs> slice_logs_;
  double next_commit_at_ = 0;
  std::optional<View> view_;
  Pipe news_ = Pipe::small();
  std::deque<Link> links_;
};

}  // namespace tpu_run
