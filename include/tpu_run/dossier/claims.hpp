#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tpu_run/dossier/event_log.hpp"
#include "tpu_run/dossier/publication.hpp"
#include "tpu_run/os/file.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

struct Claim {
  /// No evidence is pending; contrary evidence is failed.
  enum class Status : std::uint8_t { proven, pending, failed };

  Status status = Status::pending;
  std::string evidence;
  /// For a pending claim: the command that would prove it.
  std::string command;
};

std::string to_string(Claim::Status status);
const Strings& claim_names();

struct Verification {
  /// Empty with no manifest.
  std::string id;
  std::vector<std::pair<std::string, Claim>> claims;
  std::optional<Publication> publication;

  [[nodiscard]] const Claim& claim(std::string_view name) const;
};

/// Reads every file, and changes none. With a key, adds the claim `signature`. If the dossier is
/// sealed, `sink` gets the last attempt's events, which spares a second reading.
Verification verify_dossier(const fs::path& root, const std::optional<fs::path>& public_key,
                            const EventSink& sink = {});
/// Throws LateError for a damaged dossier, and Error for one that is not sealed.
void require_integrity(const fs::path& root, const Verification& verification);

}  // namespace tpu_run
