#pragma once

#include <cstdint>
#include <string>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/json.hpp"
#include "tpu_run/os/subprocess.hpp"

namespace tpu_run::cloud {

enum class Fault : std::uint8_t {
  none,
  /// No clear answer: the request may or may not have taken effect.
  unknown,
  not_found,
  already_exists,
  /// An object is no longer at the generation that was asked for.
  stale,
  /// No capacity, or no quota.
  exhausted,
  denied,
  api_disabled,
  login,
  no_gcloud,
  rejected
};

/// What one run of gcloud said.
struct Reply {
  Fault fault = Fault::unknown;
  Json json;
  /// On one line.
  std::string message;
  /// What a call that succeeded wrote to stderr.
  std::string remarks;
  /// The server took the request, and the failure came while gcloud waited for its outcome.
  bool outcome_is_open = false;
  /// Its number in calls.jsonl.
  std::int64_t call = 0;

  [[nodiscard]] bool ok() const { return fault == Fault::none; }
  /// Asking again cannot help until the user has acted.
  [[nodiscard]] bool needs_the_user() const {
    return fault == Fault::login || fault == Fault::no_gcloud || fault == Fault::denied ||
           fault == Fault::api_disabled;
  }
  /// "cannot ACTION: MESSAGE", with the hint that fits the fault.
  [[nodiscard]] Error error(const std::string& action) const;
};

/// gcloud has no structured errors, so this goes by the fixed parts of its messages.
Reply read_reply(const CommandResult& result);

/// The string at a JSON pointer; empty if there is none. Any field of a reply may be missing.
std::string text_at(const Json& value, const char* pointer);
/// The same for an array.
Json list_at(const Json& value, const char* pointer);
/// What follows the last slash.
std::string last_part(const std::string& path);

}  // namespace tpu_run::cloud
