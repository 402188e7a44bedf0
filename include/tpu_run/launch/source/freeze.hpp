#pragma once

#include "tpu_run/config/secrets.hpp"
#include "tpu_run/dossier/manifest.hpp"

namespace tpu_run {

// All of these read a file with its secrets masked.

void read_masked(const fs::path& path, const Secrets& secrets, const ChunkSink& sink);
/// Refuses more than 50 MB.
Manifest hash_source(const Strings& paths, const Secrets& secrets);
/// Replaces `root`/source. The copies are not synced.
void freeze_source(const Manifest& source, const Secrets& secrets, const fs::path& root);

/// Those that masking changes. `source` is from hash_source().
Strings files_with_secrets(const Manifest& source, const Secrets& secrets);

}  // namespace tpu_run
