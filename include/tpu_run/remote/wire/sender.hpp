#pragma once

#include <functional>
#include <vector>

#include "tpu_run/remote/wire/inventory.hpp"

namespace tpu_run {

/// Keeps the other side's copy of a dossier like ours, in passes that send only what it lacks.
/// After any pass, or part of one, that copy can be resumed from: a record arrives after the files
/// that it cites, and what it replaces is removed last.
class Sender {
 public:
  enum class Links : std::uint8_t { left_out, sent };

  Sender(Channel& channel, SharedFolder folder, Inventory theirs, Links links)
      : channel_(channel), folder_(std::move(folder)), theirs_(std::move(theirs)), links_(links) {}

  /// From now on, the weights that this list has in a bucket are left out, and while the job runs
  /// all the others too. The list goes in their place, as elsewhere.json.
  void leave_out_weights(fs::path list) { weights_list_ = std::move(list); }

  enum class Pass : std::uint8_t { while_running, last };
  /// Sends no end. `meanwhile` is called between the pieces of large files.
  void pass(Pass which, const std::function<void()>& meanwhile = {});
  /// What the logs have gained since the last pass.
  void send_log_growth();

 private:
  [[nodiscard]] std::vector<Frame> changed_records();
  bool leave_out(const std::string& path, Pass which);
  void send_entry(const std::string& path, const Entry& ours,
                  const std::function<void()>& meanwhile);
  void send_file(const std::string& path, const Entry& ours,
                 const std::function<void()>& meanwhile);
  void send_removals(const Inventory& ours);

  Channel& channel_;
  SharedFolder folder_;
  Inventory theirs_;
  Links links_;
  /// Our checkpoint.json, as this pass found it.
  std::string checkpoint_;
  fs::path weights_list_;
  std::map<std::string, std::string> stored_;
};

/// The small files at the top of a dossier that are only ever replaced whole.
bool is_record(std::string_view path);

}  // namespace tpu_run
