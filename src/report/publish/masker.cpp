#include "tpu_run/report/publish/masker.hpp"

#include <arpa/inet.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <utility>

#include "tpu_run/config/secrets.hpp"

namespace tpu_run::report {
namespace {

constexpr std::string_view kAddress = "IP address";
constexpr std::string_view kEmail = "e-mail address";
constexpr std::string_view kSecret = "secret";
constexpr std::string_view kUser = "user";
constexpr std::string_view kBucket = "bucket";

// The first group of each is masked.
constexpr std::array<std::pair<std::string_view, const char*>, 17> kPatterns{{
    {kSecret,
     R"(\b((?:hf_|gh[pousr]_)[A-Za-z0-9]{30,}|(?:github_pat_|glpat-|xox[abps]-|sk-|AIza|ya29\.|wandb_v1_)[\w.-]{20,}|A[KS]IA[A-Z0-9]{16}))"},
    {kSecret,
     R"((?i:token|secret|passw(?:or)?d|(?:api|access|secret)_?key|login\(key)["'\]]* *[:=] *["']([\w./+=-]{16,})["'])"},
    {kSecret, R"(PRIVATE KEY-----((?:[A-Za-z0-9+/=\s]|\\n){40,}))"},
    {kSecret, R"(://([^\s/@:{$<]+:[^\s/@{$<"']+)@)"},
    {kSecret, R"((?i:X-(?:Goog|Amz)-Signature|[?&]sig)=([\w%]{16,}))"},
    {kEmail,
     R"(([\w.+-]+@(?:[A-Za-z0-9-]+\.)+(?:(?i:com|org|net|edu|gov)|dev|app|info|cloud|tech|xyz|internal|[a-z]{2}))\b)"},
    {kBucket,
     R"((?:(?:gs|s3)://|storage\.(?:googleapis|cloud\.google)\.com/|storage/v1/b/)([a-z0-9][\w.-]*))"},
    {"project", R"((?:projects/|--project[= ]|[?&]project=)([a-z0-9][\w.:-]*\w))"},
    {"project", R"((?:organizations|folders|billingAccounts)/([0-9A-F][0-9A-F-]{5,}))"},
    {"project", R"(wandb\.ai/([\w.-]+/[\w.-]+))"},
    {kUser, R"(wandb\.ai/([\w.-]+)/\w)"},
    {"account", R"(logged in as: ([\w.@-]+(?: \([\w.-]+\))?))"},
    {kUser, R"(/(?:home|Users)/(\w[\w.@-]*))"},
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

std::string anywhere(const std::string& name) {
  return fmt::format("((?i:{}))", RE2::QuoteMeta(name));
}

bool is_digest(std::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// Whether what has the shape of a `kind` is something else.
bool is_lookalike(std::string_view kind, const std::string& found, std::string_view before) {
  // Python multiplies matrices with @.
  if (kind == kEmail) return contains(found, "@self.");
  // The name of a token, or a placeholder for one.
  if (kind == kSecret) return RE2::FullMatch(found, "[A-Z_]+|[a-z_./-]+");
  return kind == kAddress && !is_private_address(found, before);
}

}  // namespace

bool is_plain_word(std::string_view name) {
  return std::ranges::all_of(name, [](unsigned char c) { return std::isalpha(c) != 0; });
}

struct Masker::Rule {
  std::string kind;
  std::unique_ptr<RE2> pattern;
};

struct Masker::Match {
  std::size_t start;
  std::size_t end;
  const Rule* rule;
};

Masker::Masker(PrivateNames names) : names_(std::move(names)) {
  for (const auto& [kind, pattern] : kPatterns) add_rule(std::string(kind), pattern);
  for (const auto& [name, kind] : names_.hidden) add_rule(kind, anywhere(name));
  join_rules();
}

void Masker::join_rules() {
  Strings all;
  for (const auto& rule : rules_) all.push_back(rule.pattern->pattern());
  any_rule_ = std::make_unique<RE2>(join(all, "|"), RE2::Latin1);
}

Masker::~Masker() = default;

void Masker::add_rule(std::string kind, const std::string& pattern) {
  rules_.push_back({std::move(kind), std::make_unique<RE2>(pattern, RE2::Latin1)});
}

bool Masker::learn() {
  const auto known = rules_.size();
  for (const auto& [name, kind] : std::exchange(seen_, {})) {
    if (name.size() < kShortestName || names_.hidden.contains(name)) continue;
    // A plain word also means other things, but hardly as a folder's name.
    add_rule(kind, is_plain_word(name) ? fmt::format("/({})/", name) : anywhere(name));
  }
  if (rules_.size() == known) return false;
  join_rules();
  counts_.clear();
  return true;
}

bool Masker::may_match(std::string_view text) const {
  return !any_rule_->ok() || RE2::PartialMatch({text.data(), text.size()}, *any_rule_);
}

void Masker::find(const Rule& rule, std::string_view text, std::vector<Match>& matches) {
  std::array<re2::StringPiece, 2> groups;
  for (std::size_t from = 0; rule.pattern->Match({text.data(), text.size()}, from, text.size(),
                                                 RE2::UNANCHORED, groups.data(), groups.size());) {
    const auto start = static_cast<std::size_t>(groups[1].data() - text.data());
    from = start + groups[1].size();
    const std::string found(without_last_colon(text.substr(start, from - start)));
    if (names_.shown.contains(found) || is_lookalike(rule.kind, found, text.substr(0, start)))
      continue;
    matches.push_back({start, start + found.size(), &rule});
    if (rule.kind == kUser || rule.kind == kBucket) seen_.emplace(found, rule.kind);
  }
}

std::string Masker::mask(std::string_view text) {
  if (!may_match(text)) return std::string(text);
  // Every rule reads the original: a mask inside a name would keep the rest from being recognised.
  std::vector<Match> matches;
  for (const auto& rule : rules_) find(rule, text, matches);
  std::ranges::stable_sort(matches, [](const Match& a, const Match& b) {
    return std::pair(a.start, b.end) < std::pair(b.start, a.end);
  });
  std::string masked;
  std::size_t copied = 0;
  for (const auto& match : matches) {
    if (match.start >= copied) {
      masked.append(text.substr(copied, match.start - copied)).append(kMask);
      count(match.rule->kind);
    }
    copied = std::max(copied, match.end);
  }
  return masked.append(text.substr(copied));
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
