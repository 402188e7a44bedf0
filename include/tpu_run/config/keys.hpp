#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "tpu_run/os/json.hpp"
#include "tpu_run/os/text.hpp"

namespace tpu_run {

/// One setting. The table of these is the only definition of what a config may hold.
struct Key {
  enum class Type : std::uint8_t {
    text,
    choice,
    flag,
    integer,
    number,
    duration,
    words,
    variables,
    object
  };

  std::string name;  ///< Dotted, for a key inside a section.
  Type type;
  std::string description;
  Json fallback;
  Strings choices;
  double minimum = 0;
  double maximum = 9e15;
};

const std::vector<Key>& config_keys();
const Key* find_key(std::string_view name);
/// Whether other keys start with this name and a dot.
bool is_section(std::string_view name);

/// The value in its one stored form, from any way in which people write it. Throws Error.
Json checked_value(const Key& key, const Json& value);

}  // namespace tpu_run
