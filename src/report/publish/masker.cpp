#include "tpu_run/report/publish/masker.hpp"

#include <arpa/inet.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "tpu_run/config/secrets.hpp"

namespace tpu_run::report {
namespace {

constexpr std::string_view kAddress = "IP address";
constexpr std::string_view kEmail = "e-mail address";

// The first group of each is masked.
constexpr std::array<std::pair<std::string_view, const char*>, 10> kPatterns{{
    {kEmail,
     R"(([\w.+-]+@(?:[a-z0-9-]+\.)+(?:com|org|net|edu|gov|dev|app|info|internal|[a-z]{2}))\b)"},
    {"bucket", R"((?:(?:gs|s3)://|storage\.(?:googleapis|cloud\.google)\.com/)([a-z0-9][\w.-]*))"},
    {"project", R"((?:projects/|--project[= ]|[?&]project=)([a-z0-9][\w.:-]*\w))"},
    {"project", R"((?:organizations|folders|billingAccounts)/([0-9A-F][0-9A-F-]{5,}))"},
    {"project", R"(wandb\.ai/([\w.-]+/[\w.-]+))"},
    {"user", R"(/(?:home|Users)/(\w[\w.@-]*))"},
    {"host", R"(host \d+ \(([^()\s]+)\))"},
    {"host", R"((t1v-n-[0-9a-f]+-w-\d+|[\w-]+(?:\.[\w-]+)*\.(?:c\.[\w-]+|ec2|compute)\.internal))"},
    {kAddress, R"((\d+(?:\.\d+){3,}))"},
    {kAddress, R"(((?i:[23f][0-9a-f]{3}(?::[0-9a-f]{0,4}){2,7})))"},
}};

/// Not a version of four numbers, a time of day, or an address that every machine has.
bool is_private_address(const std::string& found, std::string_view before) {
  std::array<unsigned char, sizeof(in6_addr)> bytes{};
  if (contains(found, ":")) return ::inet_pton(AF_INET6, found.c_str(), bytes.data()) == 1;
  for (const auto* sign : {"==", ">=", "<=", "~=", "!=", "version = \"", "version "}) {
    if (before.ends_with(sign)) return false;
  }
  return ::inet_pton(AF_INET, found.c_str(), bytes.data()) == 1 && bytes[0] != 0 &&
         bytes[0] != 127 && found != "169.254.169.254";
}

/// An address that ends a sentence or starts a message is followed by a colon that is not its own.
std::string_view without_last_colon(std::string_view found) {
  return found.ends_with(':') && !found.ends_with("::") ? found.substr(0, found.size() - 1) : found;
}

bool is_digest(std::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace

struct Masker::Rule {
  std::string kind;
  std::unique_ptr<RE2> pattern;
};

Masker::Masker(PrivateNames names) : names_(std::move(names)) {
  Strings longest_first;
  for (const auto& [name, kind] : names_.hidden) longest_first.push_back(name);
  std::ranges::stable_sort(longest_first, std::greater{}, &std::string::size);
  // The shapes come first: a mask inside one would keep the rest of it from being recognised.
  for (const auto& [kind, pattern] : kPatterns) add_rule(std::string(kind), pattern);
  for (const auto& name : longest_first)
    add_rule(names_.hidden.at(name), fmt::format("((?i:{}))", RE2::QuoteMeta(name)));
  Strings all;
  for (const auto& rule : rules_) all.push_back(rule.pattern->pattern());
  any_rule_ = std::make_unique<RE2>(join(all, "|"), RE2::Latin1);
}

Masker::~Masker() = default;

void Masker::add_rule(std::string kind, const std::string& pattern) {
  rules_.push_back({std::move(kind), std::make_unique<RE2>(pattern, RE2::Latin1)});
}

bool Masker::may_match(std::string_view text) const {
  return !any_rule_->ok() || RE2::PartialMatch({text.data(), text.size()}, *any_rule_);
}

std::string Masker::apply(const Rule& rule, std::string_view text) {
  std::string masked;
  std::size_t copied = 0;
  std::array<re2::StringPiece, 2> groups;
  for (std::size_t from = 0; rule.pattern->Match({text.data(), text.size()}, from, text.size(),
                                                 RE2::UNANCHORED, groups.data(), groups.size());) {
    const auto start = static_cast<std::size_t>(groups[1].data() - text.data());
    from = start + groups[1].size();
    const std::string found(without_last_colon(text.substr(start, from - start)));
    // Python multiplies matrices with @.
    if (names_.shown.contains(found) || (rule.kind == kEmail && contains(found, "@self.")) ||
        (rule.kind == kAddress && !is_private_address(found, text.substr(0, start))))
      continue;
    masked.append(text.substr(copied, start - copied)).append(kMask);
    copied = start + found.size();
    count(rule.kind);
  }
  return masked.append(text.substr(copied));
}

std::string Masker::mask(std::string_view text) {
  std::string masked(text);
  if (!may_match(text)) return masked;
  for (const auto& rule : rules_) masked = apply(rule, masked);
  return masked;
}

Json Masker::mask_json(const Json& value) {
  if (value.is_string() || value.is_number_integer()) {
    const auto text = json_text(value);
    // A short name can occur in a digest or a number by chance.
    const bool is_text = value.is_string() && !is_digest(text);
    return is_text || names_.hidden.contains(text) ? Json(mask(text)) : value;
  }
  if (!value.is_structured()) return value;
  auto masked = value.is_array() ? Json::array() : Json::object();
  for (const auto& [key, item] : value.items()) {
    if (value.is_array()) {
      masked.push_back(mask_json(item));
    } else {
      masked[mask(key)] = mask_json(item);
    }
  }
  return masked;
}

}  // namespace tpu_run::report
