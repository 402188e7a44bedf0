#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tpu_run/os/file.hpp"
#include "tpu_run/os/json.hpp"

namespace tpu_run::cloud {

/// All that follows from a name such as v6e-16.
struct Accelerator {
  std::string name;
  std::int64_t chips = 0;
  std::int64_t hosts = 0;
  std::string topology;
  /// Empty where the TPU API does not offer it.
  std::string runtime_version;
  /// Empty where Compute Engine does not offer it.
  std::string machine_type;
  std::string image_family;
  std::string image_project;
  /// Dollars per chip-hour, by the start of a zone's name.
  Json on_demand_prices;
  Json flex_start_prices;
  Json spot_prices;
  std::string prices_dated;

  /// For all the chips.
  [[nodiscard]] std::optional<double> price_per_hour(bool flex_start,
                                                     const std::string& zone) const;
  [[nodiscard]] std::optional<double> price_in(const Json& prices, const std::string& zone) const;
};

/// From the built-in catalogue, with the user's file merged over it. Throws Error.
Accelerator find_accelerator(const std::string& name, const std::optional<fs::path>& overrides);

/// "$4.80", or "an unknown amount".
std::string dollars(std::optional<double> amount);

}  // namespace tpu_run::cloud
