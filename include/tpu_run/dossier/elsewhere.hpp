#pragma once

#include "tpu_run/dossier/checkpoint.hpp"

namespace tpu_run {

// A dossier's weights may lie in a bucket instead of in its folder. elsewhere.json, which no
// manifest covers, then lists them. A file that is in the folder counts, whatever the list says.

constexpr const char* kElsewhereFile = "elsewhere.json";

/// Whether a path of one host's dossier is part of a checkpoint, and not our record of one.
bool is_weights(std::string_view path);
/// Also that of a slice's host.
bool is_elsewhere_list(std::string_view path);

/// The digests in such a list; none if there is no list, or a damaged one.
Manifest read_elsewhere(const fs::path& list);
/// The folders that can have such a list: the dossier's own, as "", and its hosts'.
std::vector<fs::path> folders_with_weights(const fs::path& root);
/// What the dossier lacks and has stored elsewhere, its hosts' too.
Manifest stored_elsewhere(const fs::path& root);
/// Takes these files off the list.
void forget_elsewhere(const fs::path& root, const Strings& paths);

/// Throws Error if files of the checkpoint have to be fetched first.
void require_at_hand(const fs::path& root, const Checkpoint& checkpoint);
/// Where the job itself saved a checkpoint in a bucket; empty for any other.
std::string address_of(const Checkpoint& checkpoint);
/// The key of an inline state that holds that.
constexpr const char* kSavedAtKey = "saved_at_address";

}  // namespace tpu_run
