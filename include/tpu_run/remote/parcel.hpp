#pragma once

#include "tpu_run/remote/wire/inventory.hpp"
#include "tpu_run/remote/wire/messages.hpp"

namespace tpu_run {

/// What goes to every host: the job, and the files of its working folder.
class Parcel {
 public:
  enum class Files : std::uint8_t { sent, already_there };
  /// Reads the inputs. `plan` must outlive this.
  Parcel(const Plan& plan, const LaunchRequest& request, Files files);

  [[nodiscard]] const Plan& plan() const { return plan_; }
  [[nodiscard]] const Job& job() const { return job_; }

  void offer(Channel& channel) const;
  /// Sends the files that the host asks for, the source with its secrets masked. Returns how many.
  std::size_t send_wanted(Channel& channel) const;

 private:
  [[nodiscard]] fs::path place_of(const std::string& path) const;
  void add_file(const std::string& path, const std::string& digest);
  void add_inputs();
  void add_secrets();

  const Plan& plan_;
  Job job_;
  Inventory files_;
  Strings input_roots_;
};

}  // namespace tpu_run
