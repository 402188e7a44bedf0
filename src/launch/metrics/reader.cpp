#include "tpu_run/launch/metrics/reader.hpp"

#include <array>
#include <stdexcept>

#include "tpu_run/launch/metrics/format.hpp"
#include "tpu_run/launch/metrics/line_splitter.hpp"

namespace tpu_run::metrics {
namespace {

struct Preset {
  std::string_view name;
  std::unique_ptr<Format> (*make)(Context);
};

constexpr std::array kPresets{
    Preset{"flax", make_flax},           Preset{"huggingface", make_huggingface},
    Preset{"keras", make_keras},         Preset{"maxtext", make_maxtext},
    Preset{"torch-xla", make_torch_xla},
};

std::unique_ptr<Format> make_format(const Options& options, Reader::Sink sink) {
  Context context{options.resume_step, std::move(sink)};
  if (options.preset.empty()) return make_pattern(options.pattern, std::move(context));
  if (!options.pattern.empty()) {
    throw std::invalid_argument("metrics takes a preset or a pattern, not both");
  }
  std::string known;
  for (const Preset& preset : kPresets) {
    if (preset.name == options.preset) return preset.make(std::move(context));
    known.append(known.empty() ? "" : ", ").append(preset.name);
  }
  throw std::invalid_argument("unknown metrics preset \"" + options.preset +
                              "\"; the presets are " + known);
}

}  // namespace

struct Reader::State {
  std::unique_ptr<Format> format;
  LineSplitter out{Stream::out, *format};
  LineSplitter err{Stream::err, *format};
};

Reader::Reader(const Options& options, Sink sink)
    : state_(new State{make_format(options, std::move(sink))}) {}

Reader::~Reader() = default;

void Reader::feed(Stream stream, std::string_view bytes) {
  (stream == Stream::out ? state_->out : state_->err).feed(bytes);
}

void Reader::finish() {
  state_->out.finish();
  state_->err.finish();
  state_->format->finish();
}

Counting Reader::counting() const { return state_->format->counting(); }

std::vector<std::string> preset_names() {
  std::vector<std::string> names;
  names.reserve(kPresets.size());
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  return names;
}

}  // namespace tpu_run::metrics
