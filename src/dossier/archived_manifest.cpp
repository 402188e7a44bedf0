#include "tpu_run/dossier/archived_manifest.hpp"

#include <algorithm>
#include <ranges>

#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run {
namespace {

// Up to here they cost little, and plain tools can read them.
constexpr std::int64_t kAttemptsKeptWhole = 10;
constexpr std::string_view kChangesMark = "# changes only; the id was ";
constexpr std::string_view kGoneMark = "\n# gone\n";

std::string first_line_for(std::string_view whole) {
  return fmt::format("{}{}\n", kChangesMark, sha256(whole));
}

std::optional<std::string> changes_between(const Manifest& before, const std::string& whole) {
  const auto after = parse_manifest(whole);
  // Lines in another order could not be put together again.
  if (format_manifest(after) != whole) return std::nullopt;
  Manifest added;
  Manifest gone;
  std::ranges::set_difference(after, before, std::inserter(added, added.end()));
  std::ranges::set_difference(before, after, std::inserter(gone, gone.end()));
  return fmt::format("{}{}{}{}", first_line_for(whole), format_manifest(added), kGoneMark.substr(1),
                     format_manifest(gone));
}

/// Damage shows in the digest of the outcome.
void apply_changes(Manifest& manifest, std::string_view changes) {
  const auto gone = changes.find(kGoneMark);
  if (gone == std::string_view::npos) return;
  const auto added = changes.find('\n') + 1;
  for (const auto& [path, digest] : parse_manifest(changes.substr(gone + kGoneMark.size())))
    manifest.erase(path);
  manifest.merge(parse_manifest(changes.substr(added, gone + 1 - added)));
}

std::string stored_text(const fs::path& root, std::int64_t attempt) {
  return read_file(root / history_prefix(attempt) / kManifestFile);
}

std::string whole_text(const fs::path& root, std::int64_t attempt) {
  Strings changes;
  auto text = stored_text(root, attempt);
  for (auto earlier = attempt - 1; text.starts_with(kChangesMark); --earlier)
    changes.push_back(std::exchange(text, stored_text(root, earlier)));
  if (changes.empty()) return text;
  auto manifest = parse_manifest(text);
  for (const auto& each : std::views::reverse(changes)) apply_changes(manifest, each);
  text = format_manifest(manifest);
  if (changes.front().starts_with(first_line_for(text))) return text;
  throw Error(
      fmt::format("{}{}, or one before it, is damaged", history_prefix(attempt), kManifestFile),
      "restore it from a copy");
}

}  // namespace

std::optional<Manifest> try_read_archived_manifest(const fs::path& root, std::int64_t attempt) {
  try {
    return parse_manifest(whole_text(root, attempt));
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string read_last_manifest(const Dossier& dossier, const RunRecord& run) {
  return dossier.half_archived(run) ? whole_text(dossier.root(), run.attempt)
                                    : read_file(dossier.root() / kManifestFile);
}

void expand_archived_manifest(const fs::path& root, std::int64_t attempt) {
  if (!stored_text(root, attempt).starts_with(kChangesMark)) return;
  const auto path = history_prefix(attempt) + kManifestFile;
  const auto written_at = fs::last_write_time(root / path);
  if (const auto whole = try_read_archived_manifest(root, attempt))
    write_atomically(root, path, format_manifest(*whole));
  // An audit reads only what has changed since then.
  fs::last_write_time(root / path, written_at);
}

std::optional<std::string> shorten_archived_manifest(const fs::path& root, std::int64_t attempt) {
  // A signature is of the whole.
  if (attempt <= kAttemptsKeptWhole || fs::exists(root / history_prefix(attempt) / kSignatureFile))
    return std::nullopt;
  try {
    const auto whole = stored_text(root, attempt);
    if (whole.starts_with(kChangesMark)) return std::nullopt;
    return changes_between(parse_manifest(whole_text(root, attempt - 1)), whole);
  } catch (const Error&) {
    return std::nullopt;  // Whole, it rests on nothing that is damaged.
  }
}

}  // namespace tpu_run
