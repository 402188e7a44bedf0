#pragma once

// The JSON library, with our conversions. Include it through json.hpp alone.

#include <nlohmann/json_fwd.hpp>

#include <cmath>
#include <concepts>
#include <limits>
#include <optional>

// Before the library's own code, which uses it.
NLOHMANN_JSON_NAMESPACE_BEGIN
/// The library would cast 1e300 to an integer, which is undefined.
template <std::integral Whole>
struct adl_serializer<Whole> : adl_serializer<Whole, Whole> {
  template <class Json>
  static void from_json(const Json& from, Whole& to) {
    using Limits = std::numeric_limits<Whole>;
    if (const auto* real = from.template get_ptr<const double*>();
        real != nullptr &&
        !(*real >= static_cast<double>(Limits::min()) && *real < std::ldexp(1.0, Limits::digits)))
      throw Json::out_of_range::create(406, from.dump() + " is out of range", &from);
    adl_serializer<Whole, Whole>::from_json(from, to);
  }
};
NLOHMANN_JSON_NAMESPACE_END

#include <nlohmann/json.hpp>

NLOHMANN_JSON_NAMESPACE_BEGIN
template <class Value>
struct adl_serializer<std::optional<Value>> {
  static void to_json(json& to, const std::optional<Value>& from) {
    to = from ? json(*from) : json();
  }
  static void from_json(const json& from, std::optional<Value>& to) {
    to = from.is_null() ? std::nullopt : std::optional(from.get<Value>());
  }
};
NLOHMANN_JSON_NAMESPACE_END
