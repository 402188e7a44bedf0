#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace tpu_run {

/// The built-in job: fits w·x + b to 2x + 1 with momentum, drawing the batches that JAX would.
struct LineFit {
  using Pair = std::array<float, 2>;
  using Key = std::array<std::uint32_t, 2>;

  float learning_rate = 0;
  float momentum = 0;
  std::size_t batch_size = 0;

  Pair params{};
  Pair velocity{};
  Key key{};

  /// Advances the key, and returns the indices of the points to train on.
  std::vector<std::size_t> draw_batch();
  /// One step. Returns the loss before it.
  float update();
  [[nodiscard]] float held_out_mse() const;
};

}  // namespace tpu_run
