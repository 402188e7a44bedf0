#pragma once

#include <functional>

#include "tpu_run/dossier/manifest.hpp"

namespace tpu_run {

// Additions to a sealed dossier. Each takes the lock and checks the old manifest first. A dossier
// that no longer matches is left as it is, with a LateError, so no addition can launder an edit.

/// `write` puts `paths` (files or folders, relative) in place. The old signature no longer holds,
/// and goes.
void add_evidence(const Dossier& dossier, const Strings& paths, const std::function<void()>& write);
/// Returns the dossier's id.
std::string sign_dossier(const Dossier& dossier, const fs::path& private_key);

/// Throws Error unless a recovery.json is about this code.
void require_same_source(const Json& recovery, const Manifest& source, const Identity& identity,
                         const Json& config);
bool covers(const Json& recovery, const Identity& identity, const Json& config);

}  // namespace tpu_run
