#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "tpu_run/os/pipe.hpp"
#include "tpu_run/remote/connection.hpp"
#include "tpu_run/remote/mirror.hpp"
#include "tpu_run/remote/parcel.hpp"

namespace tpu_run {

/// What one link is to do.
struct Errand {
  /// Nothing for a process of this machine.
  std::optional<Host> host;
  Opening opening;
  /// Nothing if no file is to be fetched.
  std::optional<SharedFolder> mirror;
  /// Null unless the job is yet to be sent. It must outlive the link.
  const Parcel* parcel = nullptr;
  Job job;
  /// One that is already being made, if any.
  std::unique_ptr<Connection> connection;
  /// Whether ssh may ask the user, if it cannot get in otherwise.
  bool may_prompt = false;
  /// Whether a lost connection is made again.
  bool reconnects = true;
};

/// What a link knows, at one moment.
struct Report {
  std::optional<HostState> state;
  /// On our own clock.
  std::optional<double> trouble_at;
  /// The logs in the local folder are this attempt's.
  bool logs_are_current = false;
  bool caught_up = false;
  /// The ticket is over, and all of it is here.
  bool done = false;
  /// Why there is no connection at present.
  std::optional<Error> lost;
  /// The link has given up, and cannot tell what became of the job.
  std::optional<Error> failure;

  [[nodiscard]] bool is(HostState::Stage stage) const { return state && state->stage == stage; }
};

/// Keeps in touch with one host, on a thread of its own, through any number of connections.
class Link {
 public:
  /// A byte goes to `news_fd` whenever the report has changed.
  Link(Errand errand, int news_fd);
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  ~Link();

  [[nodiscard]] Report report() const;
  void give(const Orders& orders);
  /// From byte `from` on.
  [[nodiscard]] std::string setup_output(std::size_t from) const;
  /// Remarks for the user, each once.
  Strings take_notes();

 private:
  void work();
  /// Nothing once the errand is done.
  std::optional<Connection::Loss> connect_once(Prompts prompts = Prompts::never);
  void converse(Channel& channel);
  void send_job(Channel& channel);
  void take_state(const Frame& frame);
  void take_setup_output(const Frame& frame);
  void begin_mirror(Channel& channel, std::optional<Mirror>& mirror);
  void give_up(const std::exception& why);
  void update(const std::function<void()>& change);

  Errand errand_;
  int news_fd_;
  Pipe wake_ = Pipe::small();
  Pipe leave_ = Pipe::small();

  mutable std::mutex mutex_;
  Report report_;
  Orders orders_;
  std::string setup_output_;
  Strings notes_;
  /// The host may have all that it takes to start the job.
  bool committed_;

  // The thread's own.
  bool was_reached_ = false;
  bool anticipated_ = false;
  std::size_t files_sent_ = 0;
  std::thread thread_;
};

}  // namespace tpu_run
