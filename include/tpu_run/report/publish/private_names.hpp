#pragma once

#include "tpu_run/os/file.hpp"
#include "tpu_run/report/publish/masker.hpp"

namespace tpu_run::report {

/// The names that a dossier's own records show to be private, from all its attempts and hosts.
PrivateNames find_private_names(const fs::path& root, const Strings& records);

/// A config without the keys that tie it to one cloud project, so that it replays in another.
Json without_own_cloud(Json config);

}  // namespace tpu_run::report
