#include "tpu_run/workers/native_worker.hpp"

#include <fcntl.h>

#include <bit>
#include <cmath>
#include <csignal>

#include "tpu_run/dossier/checkpoint.hpp"
#include "tpu_run/os/clock.hpp"
#include "tpu_run/os/environment.hpp"
#include "tpu_run/os/error.hpp"
#include "tpu_run/os/sha256.hpp"
#include "tpu_run/workers/line_fit.hpp"

namespace tpu_run {
namespace {

volatile std::sig_atomic_t stop_requested = 0;

std::string number(double value) {
  if (!std::isfinite(value)) return compact_json(json_number(value));
  // JSON readers take "-0" for the integer 0.
  return value == 0 && std::signbit(value) ? "-0.0" : fmt::format("{}", value);
}

std::string state_hash(const LineFit& fit) {
  // A NaN's sign and payload do not survive a checkpoint.
  const auto bits = [](float value) {
    return std::bit_cast<std::uint32_t>(std::isnan(value) ? NAN : value);
  };
  const std::array words{bits(fit.params[0]),   bits(fit.params[1]), bits(fit.velocity[0]),
                         bits(fit.velocity[1]), fit.key[0],          fit.key[1]};
  const auto bytes = std::bit_cast<std::array<char, sizeof words>>(words);
  return sha256({bytes.data(), bytes.size()});
}

LineFit::Pair pair_from(const Json& values) {
  const auto at = [&](std::size_t index) {
    return static_cast<float>(number_from_json(values.at(index)).value());
  };
  return {at(0), at(1)};
}

class NativeWorker {
 public:
  explicit NativeWorker(const Variables& variables)
      : events_(open_file(variables.at("TPU_RUN_EVENTS"), O_WRONLY | O_APPEND)),
        target_(parse_integer(variables.at("TPU_RUN_STEPS")).value()),
        every_(parse_integer(variables.at("TPU_RUN_CHECKPOINT_EVERY")).value()) {
    const auto params = Json::parse(variables.at("TPU_RUN_PARAMS"));
    fit_ = {params.at("learning_rate"), params.at("momentum"), params.at("batch_size"), {}, {},
            {0, params.at("seed")}};
    emit(R"({"event":"started","backend":"cpu","device_count":1,"process_count":1})");
    if (variables.contains("TPU_RUN_RESUME_FROM")) restore(variables.at("TPU_RUN_RESUME_FROM"));
  }

  void train() {
    emit(R"({"event":"ready","compile_warmup_s":0.0})");
    while (step_ < target_) {
      const double start = monotonic_s();
      const float loss = fit_.update();
      const double update_s = monotonic_s() - start;
      emit(fmt::format(
          R"({{"event":"progress","step":{},"loss":{},"examples":{},"update_s":{:.3e},"state_hash":"{}"}})",
          ++step_, number(loss), fit_.batch_size, update_s, state_hash(fit_)));
      const bool stopping = stop_requested != 0;
      if (stopping || step_ % every_ == 0 || step_ == target_) save();
      if (stopping) return;
    }
    emit(fmt::format(R"({{"event":"completed","step":{},"held_out_mse":{},"state_hash":"{}"}})",
                     step_, number(fit_.held_out_mse()), state_hash(fit_)));
  }

 private:
  void emit(std::string line) const { write_all(events_.get(), line += '\n', "an event"); }

  void restore(const fs::path& path) {
    const auto checkpoint = read_checkpoint(path);
    step_ = checkpoint.step;
    fit_.params = pair_from(checkpoint.state.at("params"));
    fit_.velocity = pair_from(checkpoint.state.at("velocity"));
    fit_.key = checkpoint.state.at("key");
    emit(fmt::format(R"({{"event":"restored","step":{},"state_hash":"{}"}})", step_,
                     state_hash(fit_)));
  }

  void save() const {
    emit(fmt::format(
        R"({{"event":"checkpoint","step":{},"state":{{"params":[{},{}],"velocity":[{},{}],"key":[{},{}]}}}})",
        step_, number(fit_.params[0]), number(fit_.params[1]), number(fit_.velocity[0]),
        number(fit_.velocity[1]), fit_.key[0], fit_.key[1]));
  }

  Fd events_;
  std::int64_t target_;
  std::int64_t every_;
  std::int64_t step_ = 0;
  LineFit fit_;
};

}  // namespace

int run_native_worker() {
  const auto variables = own_variables();
  if (!variables.contains("TPU_RUN_EVENTS")) {
    throw Error("the native worker runs only under the launcher", "tpu-run launch --platform cpu");
  }
  std::signal(SIGTERM, [](int /*signal*/) { stop_requested = 1; });
  NativeWorker(variables).train();
  return 0;
}

}  // namespace tpu_run
