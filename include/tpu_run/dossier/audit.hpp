#pragma once

#include <cstdint>

#include "tpu_run/dossier/manifest.hpp"

namespace tpu_run {

enum class AuditDepth : std::uint8_t {
  every_file,
  /// Skips reading untouched checkpoints, outputs and history. Their digests are carried into the
  /// next manifest unread, so damage to them still shows, and a resume need not wait.
  records_only,
};

struct Audit {
  /// The SHA-256 of the manifest.
  std::string id;
  Manifest manifest;
  /// "events.jsonl (changed)" and the like.
  Strings mismatches;
  /// Weights that are not here to be read: see elsewhere.hpp.
  Strings elsewhere;
};

/// Compares a dossier whose attempt has ended with its manifest.
Audit audit_dossier(const Dossier& dossier, const RunRecord& run, AuditDepth depth);

/// Whether a path is below a folder that records_only does not read.
bool is_bulk(const std::string& path);

}  // namespace tpu_run
