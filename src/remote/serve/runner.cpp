#include "tpu_run/remote/serve/runner.hpp"

#include <cstdlib>

#include "tpu_run/bucket/job_objects.hpp"
#include "tpu_run/bucket/vm_store.hpp"
#include "tpu_run/launch/launch.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/network.hpp"
#include "tpu_run/os/processes.hpp"
#include "tpu_run/remote/serve/leftovers.hpp"
#include "tpu_run/remote/serve/peers.hpp"
#include "tpu_run/remote/serve/setup.hpp"
#include "tpu_run/remote/serve/slice_variables.hpp"
#include "tpu_run/remote/serve/steward.hpp"

namespace tpu_run {
namespace {

using Stage = HostState::Stage;

// Enough to say why it was refused, once setup has filled the disk.
constexpr std::size_t kReserveBytes = 64U << 10U;
// On top of the time that the slowest host's setup may take.
constexpr double kStartPatienceS = 600;

void set_variable(const std::string& name, const std::string& value) {
  ::setenv(name.c_str(), value.c_str(), 1);
}

/// The address at which the sender reached us, unless that was the end of a tunnel.
std::string own_address(const Ticket& ticket) {
  if (ticket.is_local()) return "127.0.0.1";
  const auto fields = split(variable(own_variables(), "SSH_CONNECTION"), ' ');
  return fields.size() > 2 && !is_loopback(fields[2]) ? fields[2] : first_outward_address();
}

class Runner {
 public:
  Runner(const Ticket& ticket, const Job& job, const Manifest& source)
      : ticket_(ticket),
        job_(job),
        source_(source),
        signals_(SignalInbox::for_stop_requests()),
        pact_(job.slice_step) {}

  void run(const Workspace* workspace) {
    auto reserve = reserve_space(ticket_.folder(), kReserveBytes);
    try {
      auto request = make_request();
      if (job_.tenancy) check_buckets(ticket_, job_, *request.assignment);
      if (workspace != nullptr) request.assignment->setup_log = prepare(*workspace, request);
      if (job_.has_bucket() && job_.resume) fetch_checkpoint(ticket_, job_);
      auto plan = plan_launch(request);
      if (job_.tenancy && !bucket::checkpoint_address(job_.config, plan.run_id).empty()) {
        plan.assignment->bucket_saves = request.assignment->bucket_saves =
            bucket::watch_saves(std::make_unique<bucket::VmStore>(), plan);
      }
      require_source_as_sent(plan);
      state_ = {.stage = Stage::ready,
                .attempt = plan.resumption ? plan.resumption->previous.attempt + 1 : 1};
      if (job_.in_slice) join_slice(plan);
      require_not_stopped();
      const auto outcome = launch(std::move(plan), request, [&](const Plan& /*opened*/) {
        reserve.close();
        if (std::exchange(state_.stage, Stage::started) != Stage::started) ticket_.record(state_);
      });
      const auto status = outcome.run.status;
      status == Status::completed ? ticket_.note_completed() : note_trouble(true);
      if (peers_ && status != Status::failed) peers_->leave_in_good_order();
    } catch (const std::exception& exception) {
      reserve.close();
      if (state_.stage != Stage::started) return ticket_.record(refusal(exception));
      state_.error = as_error(exception).what();
      ticket_.record(state_);
    }
  }

 private:
  void note_trouble(bool failed) {
    if (!ticket_.note_trouble(failed) || !peers_) return;
    failed ? peers_.reset() : peers_->ask_to_stop();
  }

  [[nodiscard]] LaunchRequest make_request() {
    Assignment assignment{.run_id = ticket_.run_id(),
                          .git = job_.git,
                          .on_trouble = [this](bool failed) { note_trouble(failed); },
                          .must_end_at_once = [this] { return ticket_.orders().abort; }};
    if (job_.has_bucket()) assignment.is_preemption = [this] { return !ticket_.orders().stop; };
    for (const auto& [path, digest] : source_) assignment.source.push_back(path);
    if (!ticket_.is_local() && job_.interruption.empty()) {
      assignment.after_job = [this](const Plan& plan, double opened_at) {
        keep_leftovers(plan, opened_at, job_.tenancy.has_value());
      };
    }
    if (job_.in_slice) assignment.slice_step = job_.slice_step;
    assignment.slice_went_back = job_.slice_went_back;
    if (job_.follows_leader) assignment.leader_root.emplace();
    if (!job_.slice_part.empty())
      assignment.slice_part = read_checkpoint(as_file(kCheckpointFile, job_.slice_part));
    LaunchRequest request{.sources = {.flags = job_.config, .flags_are_complete = true},
                          .run_dir = ticket_.dossier(),
                          .resume = job_.resume,
                          .allow_change = job_.allow_change,
                          .not_ours = job_.not_ours,
                          .assignment = std::move(assignment)};
    if (!job_.recovery.is_null())
      request.recovery = as_file(kRecoveryFile, pretty_json(job_.recovery));
    if (!job_.interruption.empty())
      request.interruption = interruptions_by_name().at(job_.interruption);
    return request;
  }

  [[nodiscard]] fs::path as_file(const char* name, std::string_view text) const {
    write_file(ticket_.folder() / name, text);
    return ticket_.folder() / name;
  }

  /// Returns the log of the setup, if there is one.
  std::optional<std::string> prepare(const Workspace& workspace, const LaunchRequest& request) {
    fs::current_path(workspace.folder());
    const auto variables = own_variables();
    set_variable("PWD", workspace.folder());
    // A command over SSH gets none of a login shell's additions to PATH.
    set_variable("PATH", fmt::format("{}/.venv/bin:{}/.local/bin:{}", workspace.folder().string(),
                                     variable(variables, "HOME"), variable(variables, "PATH")));
    for (const auto& [name, value] : job_.secrets) set_variable(name, value);
    // The ending has the launcher mask the value, and the beginning keeps it from the job.
    for (std::size_t i = 0; i < job_.masked.size(); ++i)
      set_variable(fmt::format("TPU_RUN_{}_SECRET", i), job_.masked[i]);
    if (job_.setup.empty()) return std::nullopt;
    return set_up_once(job_, workspace, ticket_,
                       Secrets(Config(request.sources.fresh_settings()), own_variables()),
                       signals_);
  }

  void require_source_as_sent(const Plan& plan) const {
    const auto changes = describe_differences(source_, plan.source);
    if (changes.empty() || ticket_.is_local()) return;
    throw Error("the source is no longer as it was sent: " + list_briefly(changes),
                "setup must leave it alone; for a lock file, update that here first");
  }

  void require_not_stopped() {
    if (signals_.take() || ticket_.orders().stop) throw StoppedEarly();
  }

  void join_slice(Plan& plan) {
    state_.machine = machine_identity();
    Fd listener;
    if (ticket_.index() == 0) {
      const auto address = own_address(ticket_);
      // The others may be given another of its addresses.
      listener = listen_on_free_port(
          address, ticket_.is_local() ? ListenOn::that_address : ListenOn::all_of_its_family);
      state_.offer = {address, free_ports(kSlicePorts), port_of(listener),
                      fs::weakly_canonical(fs::absolute(ticket_.dossier()))};
    }
    ticket_.record(state_);
    std::optional<Rendezvous> go;
    const auto may_start = [&] {
      require_not_stopped();
      return (go = ticket_.orders().go).has_value();
    };
    if (!wait_until(may_start, job_.setup_timeout + kStartPatienceS))
      throw Error("the other hosts of the slice did not become ready in time", "launch it again");
    plan.assignment->variables =
        slice_variables(*go, ticket_.index(), job_.host_count, plan.config, ticket_.is_local());
    // The first host has a connection to each, and all jobs should get the same limit.
    allow_most_open_files();
    if (!job_.shares_folder && !job_.has_bucket()) plan.assignment->save_pact = &pact_;
    peers_.emplace(Peers::Place{std::move(listener), *go, ticket_.index()}, job_, pact_,
                   [this](bool failed) {
                     // A rehearsal times its own endings, and a slice of this machine never loses
                     // its coordinator.
                     if (!ticket_.is_local() && job_.interruption.empty())
                       ticket_.give({.stop = true, .abort = failed}, Ticket::Runner::this_process);
                   });
    if (!job_.follows_leader) return;
    plan.assignment->leader_root = go->leader_root;
    if (!ticket_.is_local() && !plan.assignment->bucket_saves &&
        !fs::is_directory(fs::path(go->leader_root).parent_path()))
      throw Error("it does not see the first host's files in checkpoints.dir",
                  "name a folder that every host has mounted, at the same path");
  }

  const Ticket& ticket_;
  const Job& job_;
  const Manifest& source_;
  SignalInbox signals_;
  HostState state_;
  SavePact pact_;
  std::optional<Peers> peers_;
};

}  // namespace

void run_ticket(const Ticket& ticket, const Job& job, const Manifest& source,
                const Workspace* workspace, const std::function<void()>& detached) {
  Runner runner(ticket, job, source);
  const auto lock = ticket.lock_for_running();
  detached();
  runner.run(workspace);
}

}  // namespace tpu_run
