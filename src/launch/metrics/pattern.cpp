#include <re2/re2.h>

#include <algorithm>
#include <stdexcept>

#include "tpu_run/launch/metrics/fields.hpp"
#include "tpu_run/launch/metrics/format.hpp"

namespace tpu_run::metrics {
namespace {

/// In UTF-8 mode `.*` stops at an invalid byte, so match bytes unless the pattern needs characters.
RE2::Options options_for(std::string_view pattern) {
  const auto has = [&](std::string_view part) { return pattern.find(part) != pattern.npos; };
  const bool ascii = std::ranges::all_of(pattern, [](unsigned char byte) { return byte < 0x80; });
  RE2::Options options(RE2::Quiet);
  if (ascii && !has("\\p") && !has("\\P") && !has("\\x{")) {
    options.set_encoding(RE2::Options::EncodingLatin1);
  }
  return options;
}

class Pattern final : public Format {
 public:
  Pattern(const std::string& pattern, Context context)
      : context_(std::move(context)), regex_(pattern, options_for(pattern)) {
    if (!regex_.ok()) throw std::invalid_argument("bad metrics pattern: " + regex_.error());
    if (regex_.NamedCapturingGroups().empty()) {
      throw std::invalid_argument(
          R"(the metrics pattern has no named group, such as (?P<step>\d+) or (?P<loss>\S+))");
    }
    groups_.resize(regex_.NumberOfCapturingGroups() + 1);
  }

  void read(const Line& line) override {
    // Asking for no groups first lets RE2 reject most lines with its fastest engine.
    if (line.text.empty() || !match(line.text, 0) || !match(line.text, groups_.size())) return;
    Reading reading{context_.resume_step + matches_ + 1, {}};
    for (const auto& [index, name] : regex_.CapturingGroupNames()) {
      const std::string_view text(groups_[index].data(), groups_[index].size());
      if (name == "step") {
        const auto step = parse_count(text);
        if (!step) return;
        reading.step = *step;
      } else if (const auto number = parse_number(text)) {
        reading.values.emplace_back(name, *number);
      }
    }
    if (reading.values.empty() && !regex_.NamedCapturingGroups().contains("step")) return;
    // A bar is often redrawn with nothing new.
    if (matches_ > 0 && reading.step == last_.step && reading.values == last_.values) return;
    ++matches_;
    last_ = std::move(reading);
    context_.report(last_);
  }

  [[nodiscard]] Counting counting() const override { return {}; }

 private:
  bool match(std::string_view text, std::size_t group_count) {
    return regex_.Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, groups_.data(),
                        static_cast<int>(group_count));
  }

  Context context_;
  RE2 regex_;
  std::vector<re2::StringPiece> groups_;
  std::int64_t matches_ = 0;
  Reading last_;
};

}  // namespace

std::unique_ptr<Format> make_pattern(const std::string& pattern, Context context) {
  return std::make_unique<Pattern>(pattern, std::move(context));
}

}  // namespace tpu_run::metrics
