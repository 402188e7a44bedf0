#include "tpu_run/remote/slice/logs.hpp"

#include <fcntl.h>

#include "tpu_run/dossier/names.hpp"
#include "tpu_run/dossier/slice.hpp"

namespace tpu_run {
namespace {

// The host's own log has the rest of a longer line.
constexpr std::size_t kLongestLine = 1U << 20U;

std::uint64_t read_from(const fs::path& path, std::uint64_t offset, const ChunkSink& sink) {
  if (stamp_of(path).value_or(FileStamp{}).size <= offset) return offset;
  return read_range(open_regular_file(path).get(), offset, kToEnd, sink);
}

}  // namespace

SliceLogs::SliceLogs(const fs::path& root, std::size_t hosts) : root_(root) {
  append(kEventsFile, "");
  for (const auto* name : {kStdoutFile, kStderrFile}) {
    const auto first = sources_.size();
    for (std::size_t host = 0; host < hosts; ++host)
      sources_.push_back({host, name, 0, 0, LineSplitter(kLongestLine)});
    LineSplitter written(16);
    read_from(root / name, 0, [&](std::string_view chunk) {
      written.feed(chunk, [&](std::string_view line, bool /*too_long*/) {
        const auto host =
            line.empty() ? std::nullopt : parse_integer(line.substr(1, line.find(']') - 1));
        if (host && static_cast<std::size_t>(*host) < hosts)
          ++sources_[first + *host].lines_to_skip;
      });
    });
    append(name, "");
  }
}

void SliceLogs::take_news(std::size_t host) {
  const auto folder = host_folder(root_, host);
  for (auto& source : sources_) {
    if (source.host != host) continue;
    source.offset = read_from(folder / source.name, source.offset, [&](std::string_view chunk) {
      std::string text;
      source.lines.feed(
          chunk, [&](std::string_view line, bool /*too_long*/) { add_line(source, line, text); });
      append(source.name, text);
    });
  }
  if (host == 0)
    read_from(folder / kEventsFile, fs::file_size(root_ / kEventsFile),
              [&](std::string_view chunk) { append(kEventsFile, chunk); });
}

void SliceLogs::finish() {
  for (auto& source : sources_) {
    std::string text;
    if (!source.lines.unfinished().empty()) add_line(source, source.lines.unfinished(), text);
    append(source.name, text);
  }
}

void SliceLogs::add_line(Source& source, std::string_view line, std::string& text) {
  if (source.lines_to_skip > 0) {
    --source.lines_to_skip;
  } else {
    text += fmt::format("[{}] {}\n", source.host, line);
  }
}

void SliceLogs::append(const char* name, std::string_view text) const {
  write_all(open_file(root_ / name, O_WRONLY | O_CREAT | O_APPEND).get(), text, root_ / name);
}

}  // namespace tpu_run
