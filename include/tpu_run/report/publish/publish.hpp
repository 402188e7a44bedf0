#pragma once

#include "tpu_run/dossier/claims.hpp"
#include "tpu_run/dossier/dossier.hpp"
#include "tpu_run/dossier/publication.hpp"

namespace tpu_run::report {

struct PublishRequest {
  fs::path to;
  /// Text to mask as well, and text to leave as it is.
  Strings hide;
  Strings show;
  /// Globs of files to publish as well, and of files to leave out.
  Strings keep;
  Strings drop;
};

struct Published {
  Publication publication;
  Verification verification;
  /// The claims that the original proves and the copy cannot.
  Strings weakened;
};

/// Writes a copy that verifies, whole or not at all. The original is not changed. Throws Error.
Published publish(const Dossier& dossier, const PublishRequest& request);

/// Throws Error if writing there would add to a dossier, which then would no longer verify.
void require_outside_dossiers(const fs::path& path);

}  // namespace tpu_run::report
