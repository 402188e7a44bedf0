#pragma once

#include "tpu_run/bucket/store.hpp"
#include "tpu_run/cloud/gcloud.hpp"

namespace tpu_run::cloud {

/// Cloud Storage through the user's own `gcloud storage`.
class GcloudStore : public bucket::Store {
 public:
  explicit GcloudStore(std::string project) : gcloud_(std::move(project)) {}

  void put(const fs::path& folder, const Strings& names, const std::string& address) override;
  /// A name may be "*".
  void get(const std::string& address, const Strings& names, const fs::path& folder) override;
  std::vector<bucket::Object> list(const std::string& address) override;
  void remove(const std::string& address, const Strings& names) override;

  /// "0" if there is no such object.
  std::string generation_of(const std::string& address);
  /// Returns the new generation; nothing if the object is not at `generation`.
  std::optional<std::string> replace(const std::string& address, const std::string& generation,
                                     std::string_view text);

  CallLimits limits{.timeout_s = 3600};

 private:
  /// Throws unless it succeeded, or failed with `expected`.
  Reply call(const Strings& words, const std::string& action, Fault expected = Fault::none);

  Gcloud gcloud_;
};

}  // namespace tpu_run::cloud
