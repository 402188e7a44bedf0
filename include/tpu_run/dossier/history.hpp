#pragma once

#include "tpu_run/dossier/audit.hpp"
#include "tpu_run/dossier/seal.hpp"

namespace tpu_run {

// These change a dossier, and need its lock. Each can be killed at any point and called again.

/// Seals an attempt whose launcher died, as `crashed`. A torn last event is set aside.
void seal_crashed_attempt(const Dossier& dossier, RunRecord& run);

/// Takes the lock itself. Does nothing unless run.json says `running` and no launcher is left.
void seal_if_crashed(const fs::path& root);

enum class SourceFate : std::uint8_t { stays, moves_to_history };

/// Puts a sealed attempt's files into history/. run.json, config.json, environment.json and
/// checkpoint.json stay on top as well, until the next attempt replaces them.
void archive_attempt(const Dossier& dossier, const RunRecord& run, SourceFate source);

/// The digests that an attempt takes over, unread, from the manifest of the one before. Files
/// outside history/ that were written since it opened are left out. A damaged manifest is noted in
/// `run`.
KnownDigests inherit_digests(const fs::path& root, RunRecord& run);

}  // namespace tpu_run
