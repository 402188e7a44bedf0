#include "tpu_run/dossier/tally.hpp"

#include <algorithm>
#include <cmath>

#include "tpu_run/os/text.hpp"

namespace tpu_run {
namespace {

std::optional<std::int64_t> as_count(std::optional<double> number) {
  if (number && *number >= 0 && *number < 1e15) return static_cast<std::int64_t>(*number);
  return std::nullopt;
}

void add_to(std::optional<double>& sum, std::optional<double> amount) {
  if (amount) sum = sum.value_or(0) + *amount;
}

std::string text_of(const Json& value) {
  return value.is_null() ? "" : json_text(value).substr(0, 2000);
}

}  // namespace

void Tally::add(const Event& event) {
  using Kind = Event::Kind;
  ++events;
  if (event.time) last_time = event.time;
  if (event.kind == Kind::progress || event.kind == Kind::checkpoint ||
      event.kind == Kind::completed || event.kind == Kind::restored) {
    reached_step = std::max(reached_step, event.step);
    if (!event.inferred) own_step = std::max(own_step, event.step);
  }
  sharded_devices = std::max(sharded_devices, as_count(event.sharded_devices).value_or(0));
  if (event.kind == Kind::progress) {
    add_progress(event);
  } else if (event.kind == Kind::started) {
    add_started(event.json());
  } else if (event.kind == Kind::ready) {
    compile_warmup_s = number_from_json(member(event.json(), "compile_warmup_s"));
  } else if (event.kind == Kind::completed) {
    completed = true;
    held_out_mse = number_from_json(member(event.json(), "held_out_mse"));
  } else if (event.kind == Kind::failed) {
    const auto fields = event.json();
    failed = true;
    failure_kind = text_of(member(fields, "kind"));
    failure_message = text_of(member(fields, "message"));
  }
}

void Tally::add_progress(const Event& event) {
  if (event.step > highest_step) {
    highest_step = event.step;
    ++rising_steps;
  }
  own_progress = own_progress || !event.inferred;
  add_to(examples, event.examples);
  add_to(update_s, event.update_s);
  if (!event.loss) return;
  last_loss = event.loss;
  if (!first_non_finite_step && !std::isfinite(*event.loss)) first_non_finite_step = event.step;
}

void Tally::add_started(const Json& event) {
  started = true;
  backend = lower(trim(text_of(member(event, "backend"))));
  if (backend == "cuda" || backend == "rocm") backend = "gpu";
  device_count = as_count(number_from_json(member(event, "device_count")));
  process_count = as_count(number_from_json(member(event, "process_count")));
}

}  // namespace tpu_run
