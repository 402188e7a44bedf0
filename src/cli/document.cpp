#include "tpu_run/cli/document.hpp"

#include "tpu_run/cli/output.hpp"
#include "tpu_run/os/atomic_files.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/report/publish/publish.hpp"

namespace tpu_run::cli {
namespace {

constexpr std::size_t kStartBytes = 16U << 10U;

void require_replaceable(const fs::path& path, std::string_view text, std::string_view own_mark) {
  if (!fs::exists(path) || fs::is_empty(path)) return;
  std::string start;
  read_range(open_regular_file(path).get(), 0, kStartBytes,
             [&](std::string_view chunk) { start += chunk; });
  if (own_mark.empty() ? start == text : contains(start, own_mark)) return;
  throw Error(path.string() + " exists already", "remove it, or name another file");
}

}  // namespace

void write_document(const fs::path& path, std::string_view text, std::string_view own_mark) {
  if (path == "-") return print(text);
  if (fs::is_directory(path) || !path.has_filename())
    throw Error(fmt::format("\"{}\" names no file", path.string()), "add a file's name to it");
  // A rename would replace a device or a pipe.
  if (fs::is_other(path)) return write_file(path, text);
  report::require_outside_dossiers(path);
  require_replaceable(path, text, own_mark);
  const auto real = fs::weakly_canonical(fs::absolute(path));
  fs::create_directories(real.parent_path());
  write_atomically(real.parent_path(), real.filename(), text);
}

}  // namespace tpu_run::cli
