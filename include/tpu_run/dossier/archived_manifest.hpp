#pragma once

#include <optional>

#include "tpu_run/dossier/manifest.hpp"

namespace tpu_run {

// Each manifest lists all that came before it, so whole ones in history/ would grow with the square
// of the attempts. A later one is kept there as its changes since the one before.

/// The whole manifest of an attempt in history/. Nothing if it is missing or damaged.
std::optional<Manifest> try_read_archived_manifest(const fs::path& root, std::int64_t attempt);
/// The last attempt's, byte for byte as it was sealed, even if it is half archived. Throws Error.
std::string read_last_manifest(const Dossier& dossier, const RunRecord& run);

/// What may stand in place of a manifest that has just moved into history/, if anything.
std::optional<std::string> shorten_archived_manifest(const fs::path& root, std::int64_t attempt);
/// Makes a shortened one whole again, unless it is damaged.
void expand_archived_manifest(const fs::path& root, std::int64_t attempt);

}  // namespace tpu_run
