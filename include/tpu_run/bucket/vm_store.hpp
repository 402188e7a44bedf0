#pragma once

#include "tpu_run/bucket/store.hpp"

namespace tpu_run::bucket {

/// Cloud Storage as a Google VM reaches it: with curl, and a token of the VM's own service account.
/// No key is ever needed, and TPU images need not have gcloud. For one thread at a time.
class VmStore : public Store {
 public:
  VmStore();

  void put(const fs::path& folder, const Strings& names, const std::string& address) override;
  void get(const std::string& address, const Strings& names, const fs::path& folder) override;
  std::vector<Object> list(const std::string& address) override;
  void remove(const std::string& address, const Strings& names) override;

 private:
  struct Transfer {
    std::string url;
    fs::path upload;
    /// Where the reply's body goes.
    fs::path reply;
    /// HTTP's; empty if there was no reply.
    std::string status;

    [[nodiscard]] bool was_found() const { return status.starts_with('2'); }
    /// Sending it again would change nothing.
    [[nodiscard]] bool is_answered() const;
  };
  /// All at once. Throws Error unless each has succeeded, or found nothing.
  void run(const char* method, const std::string& address, std::vector<Transfer>& transfers);
  /// Those that are not answered yet, once. Returns curl's last complaint.
  std::string send(const char* method, std::vector<Transfer>& transfers);
  [[nodiscard]] std::string object_url(const std::string& address, const char* service = "") const;
  const std::string& token();

  std::string api_;
  std::string token_;
  double token_read_at_ = 0;
};

}  // namespace tpu_run::bucket
