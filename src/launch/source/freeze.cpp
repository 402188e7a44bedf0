#include "tpu_run/launch/source/freeze.hpp"

#include <fcntl.h>

#include <algorithm>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/log.hpp"
#include "tpu_run/os/parallel.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run {
namespace {

constexpr std::uint64_t kMaxSourceBytes = 50'000'000;
constexpr std::size_t kFilesPerThread = 100;

std::size_t threads_for(std::size_t files) {
  return std::min(core_count(), files / kFilesPerThread + 1);
}

void require_small(const Strings& paths) {
  std::vector<std::pair<std::uint64_t, std::string>> sizes;
  std::uint64_t total = 0;
  for (const auto& path : paths)
    total += sizes.emplace_back(stamp_of(path).value_or(FileStamp{}).size, path).first;
  if (total <= kMaxSourceBytes) return;
  std::sort(sizes.rbegin(), sizes.rend());
  sizes.resize(std::min<std::size_t>(sizes.size(), 3));
  Strings largest;
  for (const auto& [size, path] : sizes)
    largest.push_back(fmt::format("{} ({})", path, human_bytes(size)));
  throw Error(
      fmt::format("the source is {} over the limit of {}; the largest: {}",
                  human_bytes(total - kMaxSourceBytes), human_bytes(kMaxSourceBytes),
                  list_briefly(largest)),
      R"(list data under "inputs", have git ignore it, or name the code: --set 'source=["**/*.py"]')");
}

}  // namespace

void read_masked(const fs::path& path, const Secrets& secrets, const ChunkSink& sink) {
  StreamMask mask(secrets);
  read_range(open_regular_file(path).get(), 0, kToEnd,
             [&](std::string_view chunk) { sink(mask.feed(chunk)); });
  sink(mask.finish());
}

Strings files_with_secrets(const Manifest& source, const Secrets& secrets) {
  Strings files;
  if (secrets.values().empty()) return files;
  for (const auto& [path, masked_digest] : source) {
    if (sha256_file(path) != masked_digest) files.push_back(path);
  }
  return files;
}

Manifest hash_source(const Strings& paths, const Secrets& secrets) {
  require_small(paths);
  Manifest source;
  for (const auto& path : paths) source[path];
  parallel_for(paths.size(), threads_for(paths.size()), [&](std::size_t index) {
    Sha256 hash;
    read_masked(paths[index], secrets, [&](std::string_view chunk) { hash.update(chunk); });
    source.at(paths[index]) = hash.finish();
  });
  return source;
}

void freeze_source(const Manifest& source, const Secrets& secrets, const fs::path& root) {
  const auto frozen = root / kSourceFolder;
  fs::remove_all(frozen);
  fs::create_directory(frozen);
  std::vector<const std::string*> paths;
  for (const auto& [path, digest] : source) {
    const auto folder = fs::path(path).parent_path();
    if (paths.empty() || fs::path(*paths.back()).parent_path() != folder)
      fs::create_directories(frozen / folder);
    paths.push_back(&path);
  }
  parallel_for(paths.size(), threads_for(paths.size()), [&](std::size_t index) {
    const auto& path = *paths[index];
    const auto copy = frozen / path;
    const auto fd = open_file(copy, O_WRONLY | O_CREAT | O_EXCL);
    Sha256 hash;
    read_masked(path, secrets, [&](std::string_view chunk) {
      hash.update(chunk);
      write_all(fd.get(), chunk, copy);
    });
    if (hash.finish() != source.at(path)) {
      throw Error(
          fmt::format("{} changed while the source was being frozen", path),
          R"(try again; if something keeps writing to it, have git ignore it or set "source")");
    }
    if (is_executable(path)) fs::permissions(copy, fs::perms::owner_exec, fs::perm_options::add);
  });
}

}  // namespace tpu_run
