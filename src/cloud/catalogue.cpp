#include "tpu_run/cloud/catalogue.hpp"

#include <algorithm>

#include "tpu_run/dossier/run_record.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/text.hpp"
#include "tpu_run/workers/embedded.hpp"

namespace tpu_run::cloud {
namespace {

constexpr std::int64_t kChipsPerSliceHost = 4;
constexpr std::uintmax_t kMaxCatalogueBytes = 4'000'000;

Json checked_prices(const Json& prices) {
  for (const auto& price : prices) {
    if (price.get<double>() < 0) throw std::invalid_argument("a price is below zero");
  }
  return prices;
}

Accelerator describe(const Json& generation, std::string name, const std::string& size) {
  Accelerator found{.name = std::move(name),
                    .chips = parse_integer(size).value(),
                    .topology = generation.at("topologies").at(size).get<std::string>(),
                    .runtime_version = generation.value("runtime_version", ""),
                    .image_family = generation.value("image_family", ""),
                    .image_project = generation.value("image_project", "")};
  const bool single = found.chips <= generation.at("most_chips_on_one_host").get<std::int64_t>();
  found.hosts = single ? 1 : std::max<std::int64_t>(found.chips / kChipsPerSliceHost, 1);
  found.machine_type = generation.value("machine_types", Json::object())
                           .value(std::to_string(found.chips / found.hosts), "");
  const auto& prices = member(generation, "prices");
  const bool has_slice_price = !single && prices.contains("on_demand_slice");
  found.on_demand_prices =
      checked_prices(member(prices, has_slice_price ? "on_demand_slice" : "on_demand"));
  found.flex_start_prices = checked_prices(member(prices, "flex_start"));
  found.spot_prices = checked_prices(member(prices, "spot"));
  return found;
}

Accelerator search(const Json& catalogue, const std::string& typed) {
  Strings names;
  for (const auto& [prefix, generation] : catalogue.at("generations").items()) {
    for (const auto& [size, topology] : generation.at("topologies").items()) {
      const auto count =
          parse_integer(size).value() * generation.at("counted_per_chip").get<std::int64_t>();
      const auto& name = names.emplace_back(fmt::format("{}-{}", prefix, count));
      if (typed != name && typed != fmt::format("{}-{}", generation.value("alias", prefix), count))
        continue;
      auto found = describe(generation, name, size);
      found.prices_dated = json_text(catalogue.at("dated"));
      return found;
    }
  }
  throw Error(fmt::format("there is no accelerator \"{}\"; the nearest is {}", typed.substr(0, 60),
                          nearest(typed, names)),
              "correct cloud.accelerator, or describe a new one in a cloud.catalogue file");
}

}  // namespace

std::optional<double> Accelerator::price_per_hour(bool flex_start, const std::string& zone) const {
  return price_in(flex_start ? flex_start_prices : on_demand_prices, zone);
}

std::optional<double> Accelerator::price_in(const Json& prices, const std::string& zone) const {
  std::optional<double> price;
  // Keys come sorted, so the longest match is the last.
  for (const auto& [start, per_chip] : prices.items()) {
    if (zone.starts_with(start)) price = per_chip.get<double>() * static_cast<double>(chips);
  }
  return price;
}

Accelerator find_accelerator(const std::string& name, const std::optional<fs::path>& overrides) {
  auto catalogue = Json::parse(embedded_files().at("catalogue.json"));
  if (overrides) {
    const auto own = parse_typed_json(read_file(*overrides, kMaxCatalogueBytes), *overrides);
    require_known_schema(own, *overrides);
    catalogue.merge_patch(own);
  }
  try {
    return search(catalogue, lower(trim(name)));
  } catch (const Error&) {
    throw;
  } catch (const std::exception& exception) {
    throw Error(
        fmt::format("{} is not a catalogue: {}", overrides.value_or("").string(), exception.what()),
        "docs/cloud.md shows its form");
  }
}

std::string dollars(std::optional<double> amount) {
  return amount ? fmt::format("${:.2f}", *amount) : "an unknown amount";
}

}  // namespace tpu_run::cloud
