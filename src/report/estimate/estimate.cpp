#include "tpu_run/report/estimate/estimate.hpp"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "tpu_run/os/error.hpp"
#include "tpu_run/report/wording.hpp"

namespace tpu_run::report {
namespace {

constexpr const char* kDefaultAccelerator = "v6e-1";
constexpr double kDefaultSetupS = 300;
constexpr double kDefaultIdleS = 120;
constexpr double kDefaultPreemptEveryS = 4 * 3600;
constexpr double kLongestFlexStartS = 7 * 24 * 3600;
constexpr double kMargin = 0.25;
constexpr double kHopelessSlowdown = 20;
constexpr double kFewSteps = 20;

std::optional<std::string> text_in(const Json& value) {
  const auto& first = value.is_array() && !value.empty() ? value.front() : value;
  return first.is_string() ? std::optional(json_text(first)) : std::nullopt;
}

class Estimator {
 public:
  Estimator(const Story& story, const Question& question)
      : question_(question), cloud_(member(story.config, "cloud")), result_{Pilot(story)} {}

  Estimate make() {
    const auto steps = question_.steps ? question_.steps : pilot().target_step;
    if (!steps) throw Error("the pilot has no target to take the steps from", "add --steps N");
    result_.steps = *steps;
    result_.learners = question_.learners;
    result_.attempts = question_.attempts;
    choose_machine();
    state_basis();
    if (pilot().status != Status::completed)
      assume("The pilot did not complete ({}), and a full run would.", in_words(pilot().status));
    add_parts();
    const auto& prices = result_.accelerator;
    result_.offers = {{"on-demand", price_in(prices.on_demand_prices), whole_s_},
                      flex_start(price_in(prices.flex_start_prices)),
                      spot(price_in(prices.spot_prices))};
    assume(
        "Prices are list prices of {}, {}, for the chips alone: no disks, storage, network or "
        "tax. Spot prices are samples, and change monthly.",
        prices.prices_dated,
        result_.zone.empty() ? "the highest of any zone (--zone)" : "in " + result_.zone);
    if (!result_.offers.front().price_per_hour)
      assume("They have no on-demand price for it; name another --zone, or give a --catalogue.");
    assume("Waiting for capacity is not paid for, and not counted.");
    return std::move(result_);
  }

 private:
  [[nodiscard]] const Pilot& pilot() const { return result_.pilot; }

  template <class... Values>
  void assume(fmt::format_string<Values...> pattern, Values&&... values) {
    result_.assumptions.push_back(fmt::format(pattern, std::forward<Values>(values)...));
  }

  void choose_machine() {
    auto name = question_.accelerator;
    if (!name && !pilot().accelerator.empty()) name = pilot().accelerator;
    if (!name) name = text_in(member(cloud_, "accelerator"));
    if (!name)
      assume("No accelerator was named, so it is {} (--accelerator).", kDefaultAccelerator);
    result_.accelerator =
        cloud::find_accelerator(name.value_or(kDefaultAccelerator), question_.catalogue);
    result_.zone = lower(trim(question_.zone.value_or(
        pilot().zone.empty() ? text_in(member(cloud_, "zones")).value_or("") : pilot().zone)));
    if (question_.zone && !RE2::FullMatch(result_.zone, R"([a-z]+-[a-z]+\d+(-\w+)?)"))
      throw Error(fmt::format("--zone cannot be \"{}\"", *question_.zone),
                  "give a zone such as us-east5-a");
  }

  void state_basis() {
    const auto& name = result_.accelerator.name;
    const double speedup = question_.speedup.value_or(1);
    result_.is_measured = pilot().on_tpu && pilot().accelerator == name && speedup == 1;
    if (result_.is_measured) {
      result_.basis = fmt::format("The speed was measured on a {}.", name);
      return;
    }
    result_.basis = fmt::format(
        "{}: the pilot ran on {}. That a {} is {} is {}, and may be far off either way.",
        pilot().on_tpu ? "NOT A MEASUREMENT OF THIS TPU" : "NOT A TPU MEASUREMENT", pilot().where,
        name, speedup == 1 ? "just as fast" : fmt::format("{} times as fast", rounded(speedup)),
        question_.speedup ? "a given guess" : "only a placeholder (--speedup)");
  }

  double overhead(const char* what, const char* flag, std::optional<double> given,
                  std::optional<double> measured, double otherwise) {
    const double seconds = given.value_or(measured.value_or(otherwise));
    assume("{} takes {}, {}.", what, duration(seconds),
           given      ? "as given"
           : measured ? "as in the pilot's rental"
                      : fmt::format("a guess, since the pilot was not rented ({})", flag));
    return seconds;
  }

  void add_parts() {
    const double step_s = pilot().step_s / question_.speedup.value_or(1);
    assume("A step takes {}, from {} of the pilot, and keeps that pace for {}.{}", duration(step_s),
           counted(pilot().timed_steps, "timed step"), counted(result_.steps, "step"),
           pilot().timed_steps < kFewSteps ? " That is too few to trust." : "");
    assume(
        "Starting, compiling and saving take as long as in the pilot; every attempt rents anew.");
    const double setup_s = overhead("Setting up a machine", "--setup", question_.setup_s,
                                    pilot().setup_s, kDefaultSetupS);
    idle_s_ = overhead("Idling, fetching and deleting", "--idle", question_.idle_s, pilot().idle_s,
                       kDefaultIdleS);
    result_.parts = {{"set-up", setup_s + pilot().start_s},
                     {"compile", pilot().compile_s},
                     {"training", step_s * result_.steps},
                     {"saving", pilot().saving_s_per_step * result_.steps},
                     {"idle", idle_s_ + pilot().end_s}};
    restart_s_ = setup_s + pilot().start_s + pilot().compile_s;
    work_s_ = (step_s + pilot().saving_s_per_step) * result_.steps;
    whole_s_ = restart_s_ + work_s_ + idle_s_ + pilot().end_s;
  }

  [[nodiscard]] std::optional<double> price_in(const Json& prices) const {
    if (!result_.zone.empty()) return result_.accelerator.price_in(prices, result_.zone);
    std::optional<double> highest;
    for (const auto& [zone, price] : prices.items())
      highest = std::max(highest, result_.accelerator.price_in(prices, zone));
    return highest;
  }

  Offer flex_start(std::optional<double> price) {
    Offer offer{"flex-start", price};
    const double room_s = kLongestFlexStartS - restart_s_ - idle_s_;
    if (room_s <= 0) return offer;
    offer.restarts = std::ceil(work_s_ / room_s) - 1;
    if (offer.restarts > 0)
      assume("Flex-start lasts 7 days at most, so an attempt must resume {}.",
             counted(offer.restarts, "time"));
    offer.seconds = whole_s_ + offer.restarts * (restart_s_ + idle_s_);
    return offer;
  }

  /// Preemptions strike at random, also while restarting, and undo all since the last save.
  Offer spot(std::optional<double> price) {
    const double every_s = question_.preempt_every_s.value_or(kDefaultPreemptEveryS);
    const auto between = pilot().steps_between_saves;
    const double stretches = between ? std::max(result_.steps / *between, 1.0) : 1;
    assume("Spot is taken back every {} on average, {}. Each time costs a new set-up, and {}.",
           duration(every_s), question_.preempt_every_s ? "as given" : "a guess (--preempt-every)",
           between ? fmt::format("the work since the last save; the pilot saved every {}",
                                 counted(std::round(*between), "step"))
                   : "all the work so far, since the pilot did not save along the way");
    const double exposed_s = every_s * (std::expm1(restart_s_ / every_s) +
                                        stretches * std::exp(restart_s_ / every_s) *
                                            std::expm1(work_s_ / stretches / every_s));
    if (!(exposed_s < whole_s_ * kHopelessSlowdown)) return {"spot", price};
    return {"spot", price, exposed_s + idle_s_ + pilot().end_s, exposed_s / every_s};
  }

  const Question& question_;
  const Json& cloud_;
  Estimate result_;
  /// From the first paid second to the first step.
  double restart_s_ = 0;
  double work_s_ = 0;
  double idle_s_ = 0;
  double whole_s_ = 0;
};

std::optional<double> times(std::optional<double> amount, double factor) {
  return amount ? std::optional(*amount * factor) : std::nullopt;
}

}  // namespace

std::optional<double> Offer::cost() const {
  return seconds ? times(price_per_hour, *seconds / 3600) : std::nullopt;
}

double Estimate::lifetime_s() const {
  return 60 * std::ceil(offers.front().seconds.value_or(0) * (1 + kMargin) / 60);
}

std::optional<double> Estimate::most_cost() const {
  return times(offers.front().price_per_hour, lifetime_s() / 3600 * all_attempts());
}

Estimate estimate(const Story& story, const Question& question) {
  return Estimator(story, question).make();
}

void to_json(Json& json, const Estimate& estimate) {
  const auto& pilot = estimate.pilot;
  json = {{"measured_on_accelerator", estimate.is_measured},
          {"basis", estimate.basis},
          {"pilot",
           {{"id", pilot.id},
            {"platform", pilot.platform},
            {"tpu_proven", pilot.on_tpu},
            {"timed_steps", pilot.timed_steps},
            {"step_s", pilot.step_s}}},
          {"accelerator", estimate.accelerator.name},
          {"zone", estimate.zone.empty() ? Json() : Json(estimate.zone)},
          {"prices_dated", estimate.accelerator.prices_dated},
          {"steps", std::llround(estimate.steps)},
          {"attempts", std::llround(estimate.all_attempts())},
          {"lifetime_s", estimate.lifetime_s()},
          {"most_cost_usd", estimate.most_cost()},
          {"assumptions", estimate.assumptions}};
  for (const auto& [name, seconds] : estimate.parts) json["attempt_s"][name] = seconds;
  for (const auto& offer : estimate.offers) {
    json["offers"][offer.name] = {{"price_per_hour", offer.price_per_hour},
                                  {"attempt_s", offer.seconds},
                                  {"restarts", offer.restarts},
                                  {"attempt_cost_usd", offer.cost()},
                                  {"total_cost_usd", times(offer.cost(), estimate.all_attempts())}};
  }
}

std::vector<Strings> offer_table(const Estimate& estimate) {
  const double count = estimate.all_attempts();
  const auto amount = [](std::optional<double> dollars) { return dollars ? money(*dollars) : "-"; };
  const auto time = [](std::optional<double> seconds) {
    return seconds ? duration(*seconds) : "hardly ever";
  };
  std::vector<Strings> rows{{"capacity", "an hour", "time, one attempt", "cost, one attempt",
                             "time, all " + whole(count), "cost, all " + whole(count)}};
  for (const auto& offer : estimate.offers) {
    rows.push_back({offer.name, offer.price_per_hour ? money(*offer.price_per_hour) : "no price",
                    time(offer.seconds), amount(offer.cost()), time(times(offer.seconds, count)),
                    amount(times(offer.cost(), count))});
  }
  for (auto& row : rows) row.resize(count > 1 ? 6 : 4);
  return rows;
}

}  // namespace tpu_run::report
