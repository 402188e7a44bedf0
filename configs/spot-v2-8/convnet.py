"""Teach a small convolutional network which of ten patterns a noisy 28 x 28 image shows."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import tpu_run

CLASSES, SIDE, FILTERS, BATCH_SIZE = 10, 28, 8, 64
LEARNING_RATE = 0.05
PATTERNS = np.random.default_rng(0).standard_normal((CLASSES, 1, SIDE, SIDE), np.float32)

# A TPU multiplies in bfloat16 unless told otherwise, and the run is to match one on a CPU.
jax.config.update("jax_default_matmul_precision", "highest")


def initial_params() -> dict[str, Any]:
    random = np.random.default_rng(1)
    return {
        "filters": random.standard_normal((FILTERS, 1, 3, 3), np.float32) / 3,
        "output": np.zeros((FILTERS * (SIDE // 2) ** 2, CLASSES), np.float32),
    }


def batch(step: int) -> tuple[Any, Any]:
    """It follows from the step, so there is no position to save."""
    random = np.random.default_rng([2, step])
    labels = random.integers(CLASSES, size=BATCH_SIZE)
    noise = random.standard_normal((BATCH_SIZE, 1, SIDE, SIDE), np.float32)
    return 0.2 * PATTERNS[labels] + noise, labels


def error(params: Any, images: Any, labels: Any) -> Any:
    features = jnp.tanh(jax.lax.conv(images, params["filters"], (2, 2), "SAME"))
    scores = jax.nn.log_softmax(features.reshape(BATCH_SIZE, -1) @ params["output"])
    return -jnp.mean(scores[jnp.arange(BATCH_SIZE), labels])


def update(params: Any, images: Any, labels: Any) -> Any:
    loss, gradient = jax.value_and_grad(error)(params, images, labels)
    return jax.tree.map(lambda p, g: p - LEARNING_RATE * g, params, gradient), loss


def main() -> None:
    compiled = jax.jit(update)
    params = tpu_run.restore(jax.device_put(initial_params()))
    for step in tpu_run.steps(default=2000):
        params, loss = compiled(params, *batch(step))
        tpu_run.log(step, loss=float(loss), examples=BATCH_SIZE)
        if tpu_run.should_save(step, every=200):
            tpu_run.save(step, params)
            print(f"step {step}: loss {float(loss):.4f}")


if __name__ == "__main__":
    main()
