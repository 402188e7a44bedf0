// libFuzzer's entry to each of our parsers. An input is a parser's name, a newline and its text.
// A parser may refuse with Error; any other exception, or a broken promise, is a finding.
#include <fcntl.h>

#include <cstdlib>
#include <functional>

#include "tpu_run/cloud/reply.hpp"
#include "tpu_run/config/config.hpp"
#include "tpu_run/config/duration.hpp"
#include "tpu_run/dossier/ledger.hpp"
#include "tpu_run/dossier/manifest.hpp"
#include "tpu_run/dossier/tally.hpp"
#include "tpu_run/launch/metrics/reader.hpp"
#include "tpu_run/remote/wire/receiver.hpp"

namespace tpu_run {
namespace {

void promise(bool kept) {
  if (!kept) std::abort();
}

fs::path as_file(std::string_view text) {
  static const TempFolder kFolder("tpu-run-fuzz");
  write_file(kFolder.path() / "input", text);
  return kFolder.path() / "input";
}

void config(std::string_view text) {
  Settings settings;
  settings.add_file(as_file(text));
  std::ignore = Config(settings);
}

void assignment(std::string_view text) { Settings().assign(std::string(text)); }

void duration(std::string_view text) {
  if (const auto seconds = parse_duration(text)) promise(std::isfinite(*seconds));
}

/// What is let into the log must be read back, by us and by any JSON library.
void event(std::string_view text) {
  std::string repaired;
  const auto parsed = parse_worker_event(text.substr(0, text.find('\n')), repaired);
  if (!parsed.problem.empty()) return;
  promise(parsed.event.json().is_object() && parse_event(parsed.event.text).problem.empty());
  Tally().add(parsed.event);
}

void manifest(std::string_view text) {
  const auto parsed = parse_manifest(text);
  promise(parse_manifest(format_manifest(parsed)) == parsed);
}

void ledger(std::string_view text) {
  const auto written = serialize(read_ledger(as_file(text)));
  const auto again = read_ledger(as_file(written));
  promise(serialize(again) == written);
  describe_cleanup(again, 1.8e9);
}

/// The readings must not depend on where a pipe cut the text.
void metric_lines(std::string_view text) {
  for (const auto& preset : metrics::preset_names()) {
    const auto steps = [&](std::size_t cut) {
      std::vector<std::int64_t> found;
      metrics::Reader reader({preset}, [&](const auto& reading) { found.push_back(reading.step); });
      reader.feed(metrics::Stream::out, text.substr(0, cut));
      reader.feed(metrics::Stream::out, text.substr(cut));
      reader.finish();
      return found;
    };
    promise(steps(0) == steps(text.size() / 2));
  }
}

void gcloud_reply(std::string_view text) {
  for (const int code : {0, 1})
    std::ignore = cloud::read_reply({code, std::string(text), std::string(text)}).error("ask");
}

void host_frames(std::string_view text) {
  const TempFolder around("tpu-run-fuzz");
  fs::create_directory(around.path() / "run");
  const auto input = open_file(as_file(text), O_RDONLY);
  Channel channel(input.get(), -1);
  Receiver receiver({around.path() / "run"}, Sender::Links::left_out);
  try {
    while (true) receiver.take(channel.receive());
  } catch (const std::runtime_error&) {
    promise(list_names(around.path()) == Strings{"run"});
  }
}

}  // namespace
}  // namespace tpu_run

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace tpu_run;
  static const std::map<std::string_view, void (*)(std::string_view)> kParsers{
      {"config", config},        {"set", assignment},      {"duration", duration},
      {"event", event},          {"manifest", manifest},   {"ledger", ledger},
      {"metrics", metric_lines}, {"gcloud", gcloud_reply}, {"host", host_frames}};
  const std::string_view input(data, size);
  const auto end = input.find('\n');
  const auto parser = kParsers.find(input.substr(0, end));
  if (end == std::string_view::npos || parser == kParsers.end()) return -1;
  try {
    parser->second(input.substr(end + 1));
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
