#pragma once

#include <string>
#include <vector>

#include "tpu_run/os/json.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run::starter {

/// A config being written for a person to read: keys in the order given, each with its reason.
class Draft {
 public:
  void set(const std::string& key, const Json& value, const std::string& reason = "");
  /// A key in a comment, for the user to switch on.
  void suggest(const std::string& key, const Json& value, const std::string& reason = "");
  /// What init could not settle; for the terminal.
  void warn(const std::string& warning) { warnings_.push_back(warning); }

  [[nodiscard]] const Json& values() const { return values_; }
  [[nodiscard]] const Strings& warnings() const { return warnings_; }
  [[nodiscard]] std::string text() const;

 private:
  void add_lines(const std::string& key, const Json& value, const std::string& reason,
                 const std::string& margin);

  Json values_ = Json::object();
  std::string lines_;
  Strings warnings_;
};

}  // namespace tpu_run::starter
