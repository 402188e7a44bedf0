#include "tpu_run/config/secrets.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <cstring>

#include "tpu_run/os/error.hpp"
#include "tpu_run/os/limits.hpp"

namespace tpu_run {
namespace {

// Anything shorter would also turn up in honest output.
constexpr std::size_t kShortestMasked = 8;
// All output is searched for each.
constexpr std::int64_t kMaxSecrets = 10'000;
constexpr std::size_t kMaxSecretBytes = 200'000;

bool is_alphanumeric(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0; }

/// "--hf-token", "HF_TOKEN" and "hfToken" all give "_hf_token".
std::string as_words(std::string_view name) {
  std::string words = "_";
  char previous = 0;
  for (const char c : name) {
    if (previous >= 'a' && previous <= 'z' && c >= 'A' && c <= 'Z') words += '_';
    words += is_alphanumeric(c) ? c : '_';
    previous = c;
  }
  return lower(words);
}

/// What stands between "://" and "@" in each URL.
std::vector<std::string_view> url_credentials(std::string_view text) {
  std::vector<std::string_view> found;
  for (auto at = text.find("://"); at != std::string_view::npos; at = text.find("://")) {
    text.remove_prefix(at + 3);
    const auto authority = text.substr(0, text.find_first_of("/ \t\n\"'"));
    if (const auto end = authority.rfind('@'); end != std::string_view::npos)
      found.push_back(authority.substr(0, end));
  }
  return found;
}

bool holds(std::string_view text, const std::string& secret) {
  return ::memmem(text.data(), text.size(), secret.data(), secret.size()) != nullptr;
}

/// Where the earliest secret that `text` might leave unfinished would start.
std::size_t start_of_unfinished(std::string_view text, const Strings& secrets) {
  auto earliest = text.size();
  for (const auto& secret : secrets) {
    auto at = text.size() - std::min(text.size(), secret.size() - 1);
    while (at < earliest && !secret.starts_with(text.substr(at))) ++at;
    earliest = std::min(earliest, at);
  }
  return earliest;
}

}  // namespace

bool is_secret_name(std::string_view name) {
  const auto words = as_words(name);
  // A tokenizer's special tokens are no secrets.
  for (const auto* kind :
       {"eos", "bos", "pad", "unk", "sep", "cls", "mask", "stop", "start", "end"}) {
    if (words.ends_with(fmt::format("_{}_token", kind))) return false;
  }
  const auto endings = {"_token",       "_secret",    "_password",   "_passwd",
                        "_api_key",     "_apikey",    "_secret_key", "_access_key",
                        "_private_key", "_wandb_key", "_openai_key"};
  return std::any_of(endings.begin(), endings.end(),
                     [&](const char* ending) { return words.ends_with(ending); });
}

std::string without_url_credentials(std::string_view text) {
  std::string result(text);
  for (const auto credentials : url_credentials(text)) {
    result = replace_all(result, fmt::format("://{}@", credentials), "://");
  }
  return result;
}

Secrets::Secrets(const Config& config, const Variables& environment) {
  for (const auto& [name, value] : environment) {
    if (is_secret_name(name) || contains(config.secrets, name)) add(value, name);
    add_url_credentials(value);
  }
  find_in(config.values, "", config.secrets);
  std::sort(values_.begin(), values_.end(),
            [](const auto& a, const auto& b) { return a.size() > b.size(); });
}

void Secrets::add(std::string_view value, std::string_view name) {
  const auto escaped = [&](bool ascii) {
    const auto quoted = Json(value).dump(-1, ' ', ascii, Json::error_handler_t::replace);
    return quoted.substr(1, quoted.size() - 2);
  };
  if (value.size() < kShortestMasked || contains(value, kMask)) return;
  constexpr const char* kHint = "rename what is no secret, or pass it in a file";
  require_size(fmt::format("the secret in {}", name), value.size(), kMaxSecretBytes, kHint);
  if (std::ssize(values_) >= kMaxSecrets && !contains(values_, std::string(value)))
    throw Error(fmt::format("the secrets to mask are over the limit of {}", kMaxSecrets), kHint);
  // An event holds it as a JSON string does.
  for (const auto& form :
       {std::string(value), std::string(trim(value)), escaped(false), escaped(true)}) {
    if (form.size() >= kShortestMasked && !contains(values_, form)) values_.push_back(form);
  }
}

void Secrets::add_url_credentials(std::string_view text) {
  for (const auto credentials : url_credentials(text)) {
    const auto colon = credentials.find(':');
    if (colon != std::string_view::npos) add(credentials.substr(colon + 1));
    // Alone, it is a token in an HTTP URL, but a mere user name in an SSH one.
    if (contains(text, "http") || colon != std::string_view::npos) add(credentials);
  }
}

void Secrets::find_in_words(const Strings& words) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    const auto& word = words[i];
    const auto equals = word.find('=');
    if (equals != std::string::npos) {
      if (is_secret_name(word.substr(0, equals)) && !contains(word.substr(0, equals), " "))
        add(word.substr(equals + 1));
    } else if (word.starts_with('-') && is_secret_name(word) && i + 1 < words.size() &&
               !words[i + 1].starts_with("--")) {
      add(words[i + 1]);
    }
  }
}

void Secrets::find_in_text(std::string_view text) {
  // A line for a shell, a URL's query, JSON, or one flag's value that is another assignment.
  static const RE2 kName(R"(([\w.-]+)["']?(\s*[=:]\s*|\s+))", RE2::Latin1);
  static const RE2 kValue(R"re("([^"]*)"|'([^']*)'|([^\s&;,"'}|)]+))re", RE2::Latin1);
  static const RE2 kReference(R"(\$(\w+|\{\w+\}?|\(.*)|\{[\w.]+\}?)", RE2::Latin1);
  re2::StringPiece rest(text.data(), text.size());
  for (std::string name, mark; RE2::FindAndConsume(&rest, kName, &name, &mark);) {
    if (!is_secret_name(name) || (trim(mark).empty() && !name.starts_with('-'))) continue;
    std::string in_double, in_single, bare;
    if (auto ahead = rest; !RE2::Consume(&ahead, kValue, &in_double, &in_single, &bare)) continue;
    // "$HF_TOKEN" and "{params.token}" only name a secret.
    if (const auto value = in_double.append(in_single).append(bare);
        !RE2::FullMatch(value, kReference) && !value.starts_with("--"))
      add(value);
  }
}

void Secrets::find_in(const Json& value, const std::string& name, const Strings& listed) {
  if (value.is_object()) {
    for (const auto& [key, item] : value.items()) find_in(item, key, listed);
  } else if (value.is_array()) {
    Strings words;
    for (const auto& item : value) {
      find_in(item, name, listed);
      if (item.is_string()) words.push_back(json_text(item));
    }
    find_in_words(words);
  } else if (value.is_string()) {
    const auto text = json_text(value);
    if (is_secret_name(name) || contains(listed, name)) add(text, name);
    add_url_credentials(text);
    if (text.find_first_of("=: ") != std::string::npos) find_in_text(text);
  } else if (value.is_number() && is_secret_name(name)) {
    add(value.dump());
  }
}

std::string Secrets::mask(std::string_view text) const {
  std::string masked(text);
  for (const auto& secret : values_) {
    if (holds(masked, secret)) masked = replace_all(masked, secret, kMask);
  }
  return masked;
}

Json Secrets::mask_json(Json value) const {
  if (value.is_string()) return mask(json_text(value));
  if (value.is_number() && contains(values_, value.dump())) return kMask;
  if (value.is_structured()) {
    for (auto& item : value) item = mask_json(std::move(item));
  }
  return value;
}

Json Secrets::mask_config(const Config& config) const {
  auto stored = mask_json(config.values);
  for (const auto& [name, value] : config.env) {
    if (is_secret_name(name) || contains(config.secrets, name)) stored["env"][name] = kMask;
  }
  return stored;
}

std::string_view StreamMask::feed(std::string_view bytes) {
  const auto& secrets = secrets_.values();
  if (!held_.empty()) {
    masked_ = std::exchange(held_, {}).append(bytes);
    bytes = masked_;
  }
  if (std::any_of(secrets.begin(), secrets.end(),
                  [&](const auto& secret) { return holds(bytes, secret); })) {
    masked_ = secrets_.mask(bytes);
    bytes = masked_;
  }
  const auto cut = start_of_unfinished(bytes, secrets);
  held_ = bytes.substr(cut);
  return bytes.substr(0, cut);
}

std::string StreamMask::finish() { return std::exchange(held_, {}); }

void restore_masked(Settings& settings, const Variables& environment) {
  for (const auto& [key, value] : flatten_objects(settings.values())) {
    if (!contains(json_text(value), kMask) || key.starts_with("check.")) continue;
    const auto name = key.starts_with("env.") ? key.substr(4) : "";
    if (environment.contains(name)) {
      settings.add({{"env", {{name, environment.at(name)}}}});
      continue;
    }
    auto hint = fmt::format("give it again: --set {}=VALUE", key);
    if (!name.empty()) hint = fmt::format("export {} again", name);
    if (key == "command") hint = "give the command again, after --";
    throw Error(fmt::format("{} held a secret, which is masked in the saved config", key), hint);
  }
}

}  // namespace tpu_run
