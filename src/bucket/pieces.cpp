#include "tpu_run/bucket/pieces.hpp"

#include <fcntl.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <unistd.h>

#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/confined_folder.hpp"
#include "tpu_run/os/md5.hpp"
#include "tpu_run/os/sha256.hpp"

namespace tpu_run::bucket {
namespace {

constexpr std::size_t kBatchPieces = 500;
constexpr const char* kDraft = ".download.draft";

std::string piece_name(std::string_view bytes) {
  return fmt::format("{}-{}", md5(bytes), bytes.size());
}

std::uint64_t size_of(const std::string& piece) {
  return static_cast<std::uint64_t>(parse_integer(piece.substr(piece.find('-') + 1)).value_or(0));
}

void read_into(std::string& bytes, int fd, std::uint64_t offset, std::uint64_t size) {
  bytes.clear();
  read_range(fd, offset, offset + size, [&](std::string_view chunk) { bytes += chunk; });
}

struct stat status_of(int fd) {
  struct stat info {};
  if (::fstat(fd, &info) != 0) throw os_error("read", "a file to upload");
  return info;
}

/// The pieces with which the local file and the stored one both begin.
Strings start_held(const fs::path& path, const StoredFile& file) {
  const auto fd = open_regular_file(path);
  Strings held;
  std::string bytes;
  std::uint64_t offset = 0;
  for (const auto& piece : file.pieces) {
    read_into(bytes, fd.get(), offset, size_of(piece));
    if (piece_name(bytes) != piece) break;
    held.push_back(piece);
    offset += bytes.size();
  }
  return held;
}

/// Hands out pieces in the order given, and fetches them in batches.
class Delivery {
 public:
  Delivery(Store& store, const std::string& shelf, Strings pieces)
      : store_(store), shelf_(shelf), pieces_(std::move(pieces)) {}

  std::string next() {
    if (next_ == fetched_) fetch_batch();
    const auto& piece = pieces_[next_++];
    auto bytes = read_file_if_readable(batch_->path() / piece);
    if (piece_name(bytes) == piece) return bytes;
    throw Damaged(fmt::format("{}/{} is missing or damaged", shelf_, piece),
                  "nothing else may change or delete the objects of a run, a lifecycle rule "
                  "included");
  }

 private:
  void fetch_batch() {
    std::set<std::string> names;
    for (std::uint64_t bytes = 0;
         fetched_ < pieces_.size() && bytes < kBatchBytes && names.size() < kBatchPieces;) {
      bytes += size_of(pieces_[fetched_]);
      names.insert(pieces_[fetched_++]);
    }
    store_.get(shelf_, {names.begin(), names.end()}, batch_.emplace("tpu-run-pieces").path());
  }

  Store& store_;
  const std::string& shelf_;
  Strings pieces_;
  std::size_t next_ = 0;
  std::size_t fetched_ = 0;
  std::optional<TempFolder> batch_;
};

}  // namespace

std::uint64_t StoredFile::size() const {
  std::uint64_t total = 0;
  for (const auto& piece : pieces) total += size_of(piece);
  return total;
}

void to_json(Json& json, const StoredFile& file) {
  json = {{"pieces", file.pieces}};
  if (file.executable) json["executable"] = true;
  if (!file.sha256.empty()) json["sha256"] = file.sha256;
}

void from_json(const Json& json, StoredFile& file) {
  static const RE2 kPiece(R"([0-9a-f]{32}-\d{1,8})");
  file = {json.at("pieces"), json.value("executable", false), json.value("sha256", "")};
  for (const auto& piece : file.pieces) {
    if (!RE2::FullMatch(piece, kPiece))
      throw Damaged("an index of the run's bucket names a piece that is none", "restore it");
  }
}

void Shelf::take_stock() {
  for (const auto& object : store_.list(address_)) {
    const std::string name = fs::path(object.address).filename();
    // A list keeps back the MD5 of an encrypted object; its upload has checked that.
    if (name.starts_with(object.md5) && name.ends_with('-' + object.size))
      present_[name] = monotonic_s();
  }
}

void Shelf::count_on(const std::set<std::string>& pieces) {
  for (const auto& name : pieces) present_[name] = monotonic_s();
}

StoredFile Shelf::add(int fd, bool with_sha256, const std::function<void()>& meanwhile) {
  StoredFile file;
  Sha256 whole;
  add_from(fd, file, [&](std::string_view piece) {
    if (with_sha256) whole.update(piece);
    if (meanwhile) meanwhile();
  });
  if (with_sha256) file.sha256 = whole.finish();
  return file;
}

StoredFile Shelf::add_growth(int fd, StoredFile earlier) {
  // Small pieces are merged as a binary counter carries, so a log of any age has only a few.
  auto& pieces = earlier.pieces;
  const auto size = static_cast<std::uint64_t>(status_of(fd).st_size);
  while (!pieces.empty() &&
         (earlier.size() > size || (size_of(pieces.back()) < kPieceBytes &&
                                    size_of(pieces.back()) <= size - earlier.size())))
    pieces.pop_back();
  add_from(fd, earlier, [](std::string_view /*piece*/) {});
  return earlier;
}

void Shelf::add_from(int fd, StoredFile& file, const ChunkSink& also) {
  const auto info = status_of(fd);
  file.executable = (info.st_mode & S_IXUSR) != 0;
  const auto size = static_cast<std::uint64_t>(info.st_size);
  std::string bytes;
  for (auto offset = file.size(); offset < size; offset += bytes.size()) {
    if (staged_bytes_ >= kBatchBytes || staged_.size() >= kBatchPieces) flush();
    read_into(bytes, fd, offset, std::min(kPieceBytes, size - offset));
    if (bytes.empty()) break;
    const auto& name = file.pieces.emplace_back(piece_name(bytes));
    if (present_.contains(name)) {
      present_[name] = monotonic_s();
    } else if (!staged_.contains(name)) {
      write_file(staging_.path() / name, bytes);
      staged_.insert(name);
      staged_bytes_ += bytes.size();
    }
    also(bytes);
  }
}

void Shelf::flush() {
  if (staged_.empty()) return;
  store_.put(staging_.path(), {staged_.begin(), staged_.end()}, address_);
  for (const auto& name : std::exchange(staged_, {})) {
    present_[name] = monotonic_s();
    fs::remove(staging_.path() / name);
  }
  staged_bytes_ = 0;
}

void Shelf::sweep(const std::set<std::string>& needed, double delay_s) {
  Strings surplus;
  for (auto& [name, needed_at] : present_) {
    if (needed.contains(name)) {
      needed_at = monotonic_s();
    } else if (monotonic_s() - needed_at >= delay_s) {
      surplus.push_back(name);
    }
  }
  // First, since a removal that seems to fail may have taken effect.
  for (const auto& name : surplus) present_.erase(name);
  store_.remove(address_, surplus);
}

bool holds(const fs::path& path, const StoredFile& file, bool or_more) {
  return fs::is_regular_file(fs::symlink_status(path)) &&
         (or_more || fs::file_size(path) == file.size()) && start_held(path, file) == file.pieces;
}

void download(Store& store, const std::string& shelf, const StoredFiles& files,
              const fs::path& root, const Strings& growing) {
  Strings paths;
  Strings pieces;
  std::map<std::string, StoredFile> starts;
  for (const auto& [path, file] : files) {
    if (is_plain_relative(path) && holds(root / path, file)) continue;
    paths.push_back(path);
    if (contains(growing, path) && fs::is_regular_file(fs::symlink_status(root / path)))
      starts[path].pieces = start_held(root / path, file);
    const auto held = starts.contains(path) ? std::ssize(starts[path].pieces) : 0;
    pieces.insert(pieces.end(), file.pieces.begin() + held, file.pieces.end());
  }
  Delivery delivery(store, shelf, std::move(pieces));
  const ConfinedFolder confined(root);
  const auto fill = [&](const Fd& fd, const std::string& path, std::size_t held) {
    for (; held < files.at(path).pieces.size(); ++held) write_all(fd.get(), delivery.next(), path);
  };
  try {
    for (const auto& path : paths) {
      if (const auto start = starts.find(path); start != starts.end()) {
        const auto log = confined.open_for_writing(path);
        ::lseek(log.get(), static_cast<off_t>(start->second.size()), SEEK_SET);
        fill(log, path, start->second.pieces.size());
        fs::resize_file(root / path, files.at(path).size());
        continue;
      }
      fill(confined.create(kDraft, files.at(path).executable), path, 0);
      // This makes the folders above it, and refuses a path that leads outside.
      std::ignore = confined.create(path, false);
      fs::rename(root / kDraft, root / path);
    }
  } catch (const Error&) {
    confined.remove(kDraft);
    throw;
  }
  sync_files(root, paths);
}

}  // namespace tpu_run::bucket
