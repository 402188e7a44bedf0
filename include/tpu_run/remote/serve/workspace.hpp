#pragma once

#include "tpu_run/dossier/manifest.hpp"
#include "tpu_run/remote/wire/inventory.hpp"

namespace tpu_run {

/// Says which content `setup` last succeeded for.
constexpr const char* kSetupNote = "setup";

/// A project's working folder on a host. It lasts from run to run, with all that `setup` made, but
/// serves one run at a time: a second run of the project gets a second one.
class Workspace {
 public:
  explicit Workspace(const std::string& project);

  [[nodiscard]] const fs::path& folder() const { return folder_; }
  /// For a note of ours about this folder, which the job is not to see in it.
  [[nodiscard]] fs::path note(const char* name) const { return folder_.string() + '.' + name; }

  /// Asks for those of the offered files that differ from ours, and takes them in. Removes those
  /// that were offered before, and are no longer, but not an input that is left out whole: ours may
  /// be the only copy.
  void update(Channel& channel, const Inventory& offered, const Strings& inputs) const;

 private:
  fs::path folder_;
  Fd claim_;
};

}  // namespace tpu_run
