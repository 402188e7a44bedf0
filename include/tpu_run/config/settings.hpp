#pragma once

#include <string>
#include <vector>

#include "tpu_run/os/file.hpp"
#include "tpu_run/os/json.hpp"

namespace tpu_run {

constexpr const char* kDefaultConfigFile = "tpu-run.json";

/// A config in the making: later layers win over earlier ones. Each layer is checked as it is
/// added.
class Settings {
 public:
  void add_file(const fs::path& path);
  /// Objects merge key by key, and null unsets a key.
  void add(const Json& layer);
  /// `value` is JSON, or else plain text.
  void set(const std::string& dotted_key, const std::string& value);
  /// "KEY=VALUE".
  void assign(const std::string& assignment);

  [[nodiscard]] const Json& values() const { return values_; }

 private:
  Json values_ = Json::object();
};

}  // namespace tpu_run
