#include "tpu_run/workers/line_fit.hpp"

#include <Random123/threefry.h>

#include <algorithm>

namespace tpu_run {
namespace {

constexpr std::uint32_t kPoints = 64;

LineFit::Key threefry(const LineFit::Key& key, std::uint32_t counter) {
  const auto words = threefry2x32_R(20, {{0, counter}}, {{key[0], key[1]}});
  return {words.v[0], words.v[1]};
}

float error_at(const LineFit::Pair& params, float x) {
  return params[0] * x + params[1] - (2 * x + 1);
}

}  // namespace

std::vector<std::size_t> LineFit::draw_batch() {
  const auto shuffle = threefry(threefry(key, 1), 1);
  key = threefry(key, 0);
  // With the index in the low half, equal ranks keep their order.
  std::array<std::uint64_t, kPoints> ranked{};
  for (std::uint32_t index = 0; index < kPoints; ++index) {
    const auto words = threefry(shuffle, index);
    ranked.at(index) = std::uint64_t{words[0] ^ words[1]} << 32U | index;
  }
  std::partial_sort(ranked.begin(), ranked.begin() + batch_size, ranked.end());
  std::vector<std::size_t> batch(batch_size);
  for (std::size_t i = 0; i < batch_size; ++i) batch[i] = ranked.at(i) % kPoints;
  return batch;
}

float LineFit::update() {
  float squares = 0;
  Pair gradient{};
  const auto count = static_cast<float>(batch_size);
  for (const auto index : draw_batch()) {
    const auto x = static_cast<float>(-1 + 2.0 * static_cast<double>(index) / (kPoints - 1));
    const float error = error_at(params, x);
    squares += error * error;
    gradient[0] += 2 * error / count * x;
    gradient[1] += 2 * error / count;
  }
  for (std::size_t i = 0; i < params.size(); ++i) {
    velocity.at(i) = momentum * velocity.at(i) + gradient.at(i);
    params.at(i) -= learning_rate * velocity.at(i);
  }
  return squares / count;
}

float LineFit::held_out_mse() const {
  constexpr std::array kHeldOut{-1.5F, -0.37F, 0.22F, 1.5F};
  float squares = 0;
  for (const float x : kHeldOut) squares += error_at(params, x) * error_at(params, x);
  return squares / kHeldOut.size();
}

}  // namespace tpu_run
