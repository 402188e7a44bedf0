#pragma once

#include "tpu_run/dossier/audit.hpp"
#include "tpu_run/launch/plan.hpp"

namespace tpu_run {

// The rules for continuing a run. These only read, and throw Error to refuse.

enum class StartOver : std::uint8_t { never, if_nothing_was_saved };

void require_resumable(const Dossier& dossier, const RunRecord& previous);
/// A crashed attempt has no manifest, and so an empty audit.
Audit audit_for_resume(const Dossier& dossier, const RunRecord& previous);
Resumption find_resumption(const Dossier& dossier, const RunRecord& previous, const Audit& audit,
                           const Plan& plan, StartOver start_over);
Manifest frozen_source(const Dossier& dossier, const RunRecord& previous, const Audit& audit);
/// Describes each change to source, params and inputs.
Strings require_allowed_changes(const Dossier& dossier, const RunRecord& previous,
                                const Manifest& frozen, const Plan& plan, const Strings& allowed);

}  // namespace tpu_run
