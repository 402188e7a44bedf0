#pragma once

#include <string>
#include <string_view>

#include "tpu_run/config/config.hpp"
#include "tpu_run/os/environment.hpp"

namespace tpu_run {

constexpr std::string_view kMask = "<masked>";

/// Whether a variable's or flag's name ends in the word token, secret, password or API key.
bool is_secret_name(std::string_view name);
std::string without_url_credentials(std::string_view text);

/// The values that must reach no file of ours.
class Secrets {
 public:
  Secrets() = default;
  Secrets(const Config& config, const Variables& environment);

  [[nodiscard]] std::string mask(std::string_view text) const;
  /// Masks every string inside.
  [[nodiscard]] Json mask_json(Json value) const;
  /// The config as it is stored.
  [[nodiscard]] Json mask_config(const Config& config) const;
  /// The longest first.
  [[nodiscard]] const Strings& values() const { return values_; }

 private:
  void add(std::string_view value, std::string_view name = "a flag or address");
  void add_url_credentials(std::string_view text);
  void find_in_text(std::string_view text);
  void find_in_words(const Strings& words);
  void find_in(const Json& value, const std::string& name, const Strings& listed);

  Strings values_;
};

/// Masks a stream, wherever its pieces are cut. Holds back only what may be the start of a secret.
class StreamMask {
 public:
  explicit StreamMask(const Secrets& secrets) : secrets_(secrets) {}
  /// The result lasts until the next call, and no longer than `bytes`.
  std::string_view feed(std::string_view bytes);
  std::string finish();

 private:
  const Secrets& secrets_;
  std::string held_;
  std::string masked_;
};

/// A stored config holds masks. Takes those under `env` from `environment`, and refuses the rest.
void restore_masked(Settings& settings, const Variables& environment);

}  // namespace tpu_run
