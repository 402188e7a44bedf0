#pragma once

#include <map>
#include <set>

#include "tpu_run/bucket/store.hpp"

namespace tpu_run::bucket {

// A file lies in the bucket as pieces, each named "MD5-SIZE" after its content. So no upload ever
// changes what an earlier index cites, and nothing travels twice.

constexpr std::uint64_t kPieceBytes = 16U << 20U;
/// What one call of the store moves, and so what lies twice on the disk.
constexpr std::uint64_t kBatchBytes = 16 * kPieceBytes;

struct StoredFile {
  Strings pieces;
  bool executable = false;
  /// Only of weights.
  std::string sha256;

  [[nodiscard]] std::uint64_t size() const;
  bool operator==(const StoredFile&) const = default;
};
/// By their paths in the dossier.
using StoredFiles = std::map<std::string, StoredFile>;

void to_json(Json& json, const StoredFile& file);
/// Throws Damaged for a piece's name that is none.
void from_json(const Json& json, StoredFile& file);

/// One writer's folder of pieces.
class Shelf {
 public:
  Shelf(Store& store, std::string address) : store_(store), address_(std::move(address)) {}

  /// Finds the pieces that are there already.
  void take_stock();
  /// Takes it that these are.
  void count_on(const std::set<std::string>& pieces);
  /// The file is safe once flush() has returned. `meanwhile` is called now and then.
  StoredFile add(int fd, bool with_sha256, const std::function<void()>& meanwhile = {});
  /// The same for a file that has only been appended to since it was `earlier`.
  StoredFile add_growth(int fd, StoredFile earlier);
  void flush();
  /// Removes the pieces that have not been `needed` for `delay_s`; a reader may still want them.
  void sweep(const std::set<std::string>& needed, double delay_s);

 private:
  void add_from(int fd, StoredFile& file, const ChunkSink& also);

  Store& store_;
  std::string address_;
  TempFolder staging_{"tpu-run-pieces"};
  std::set<std::string> staged_;
  std::uint64_t staged_bytes_ = 0;
  /// With the time at which each was last needed.
  std::map<std::string, double> present_;
};

/// Whether the local file is the stored one, or with `or_more`, begins with it.
bool holds(const fs::path& path, const StoredFile& file, bool or_more = false);
/// Puts each file that differs into `root`, whole or not at all. Only logs that are `growing` are
/// continued in place, for whoever is reading them. Throws Damaged or Error.
void download(Store& store, const std::string& shelf, const StoredFiles& files,
              const fs::path& root, const Strings& growing = {});

}  // namespace tpu_run::bucket
