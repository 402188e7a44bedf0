#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/file.hpp"
#include "tpu_run/os/json.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run::bucket {

// An address is "gs://BUCKET" or "gs://BUCKET/NAME", and never ends in a slash.

inline bool is_address(std::string_view text) { return text.starts_with("gs://"); }
/// Without its last slashes. Throws Error, naming `what`, unless gcloud would take it literally.
std::string checked_address(std::string_view text, const std::string& what);
std::string bucket_of(const std::string& address);
std::string name_of(const std::string& address);

/// Leaves only letters, digits and `plain` as they are.
std::string percent_encoded(std::string_view text, std::string_view plain = "-._");
std::string percent_decoded(std::string_view text);

struct Object {
  /// From one resource of Cloud Storage's JSON API.
  Object(const std::string& bucket, const Json& described);

  std::string address;
  std::string generation;
  std::string size;
  /// Unix time.
  double created_at;
  /// Either is empty where Cloud Storage has none, or keeps it back, as for an encrypted object.
  std::string crc32c;
  std::string md5;

  /// Some tools make an empty object to stand for a folder.
  [[nodiscard]] bool is_folder() const { return address.ends_with('/') && size == "0"; }
};

/// What is asked for is not there, or not as it was written. Trying again does not help.
class Damaged : public Error {
  using Error::Error;
};
/// Nor does it here, until someone has acted.
class Denied : public Error {
  using Error::Error;
};

/// A way to reach Cloud Storage. Each call throws Error, and can be repeated.
class Store {
 public:
  virtual ~Store() = default;

  /// Puts these files of a local folder into the folder at `address`, and checks that they arrived.
  virtual void put(const fs::path& folder, const Strings& names, const std::string& address) = 0;
  /// The reverse. A name that has no object gets no file.
  virtual void get(const std::string& address, const Strings& names, const fs::path& folder) = 0;
  /// The object at `address`, and all below it, but for those that stand for folders.
  virtual std::vector<Object> list(const std::string& address) = 0;
  virtual void remove(const std::string& address, const Strings& names) = 0;
};

/// Calls `work` again after a failure that may pass, for up to `patience_s`. `pause` gets the
/// seconds to wait, and may throw.
void persist(double patience_s, const std::function<void()>& work,
             const std::function<void(double)>& pause = {});
/// How long to leave alone what has been going on, or failing, for `age_s`.
double interval_after(double age_s);

}  // namespace tpu_run::bucket
