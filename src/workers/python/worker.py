"""The built-in JAX worker: fit a line to y = 2x + 1, by gradient descent with momentum."""

from __future__ import annotations

import hashlib
import struct
import sys
import time
from typing import Any

import tpu_run

POINTS = 64
HELD_OUT = (-1.5, -0.37, 0.22, 1.5)
WORDS = struct.Struct("=4f2If")  # params, velocity, key, loss


def packed(state: dict[str, Any]) -> bytes:
    return WORDS.pack(*state["params"], *state["velocity"], *state["key"], 0)


def state_hash(state: dict[str, Any]) -> str:
    return hashlib.sha256(packed(state)).hexdigest()


def train() -> None:
    import jax
    import jax.numpy as jnp
    import numpy as np

    settings = tpu_run.params
    xs = np.linspace(-1, 1, POINTS, dtype=np.float32)

    def error(params: Any, x: Any) -> Any:
        return ((params[0] * x + params[1] - (2 * x + 1)) ** 2).mean()

    def update(words: Any) -> Any:
        floats = jax.lax.bitcast_convert_type(words[:4], jnp.float32)
        params, velocity = floats[:2], floats[2:]
        key, sample = jax.random.split(words[4:6])
        batch = jax.random.choice(sample, POINTS, (settings["batch_size"],), replace=False)
        loss, gradient = jax.value_and_grad(error)(params, jnp.take(xs, batch))
        velocity = settings["momentum"] * velocity + gradient
        params = params - settings["learning_rate"] * velocity
        bits = jax.lax.bitcast_convert_type(jnp.hstack([params, velocity, loss]), jnp.uint32)
        return jnp.hstack([bits[:4], key, bits[4]])

    def held_out_mse() -> dict[str, float]:
        params = np.array(state["params"], np.float32)
        return {"held_out_mse": float(error(params, np.array(HELD_OUT, np.float32)))}

    state: dict[str, Any] = tpu_run.restore(
        {"params": [0.0, 0.0], "velocity": [0.0, 0.0], "key": [0, settings["seed"]]},
        hash_with=state_hash,
    )
    # State and loss travel as one array of 32-bit words, so that a step costs one transfer.
    words = jax.device_put(np.frombuffer(packed(state), np.uint32))

    began = time.perf_counter()
    compiled = jax.jit(update)
    compiled(words).block_until_ready()
    tpu_run.emit("ready", compile_warmup_s=time.perf_counter() - began)

    for step in tpu_run.steps(default=8, final_metrics=held_out_mse):
        began = time.perf_counter()
        words = compiled(words)
        *numbers, loss = WORDS.unpack(np.asarray(words))
        update_s = time.perf_counter() - began
        state = {"params": numbers[:2], "velocity": numbers[2:4], "key": numbers[4:]}
        tpu_run.log(
            step,
            loss=loss,
            examples=settings["batch_size"],
            update_s=update_s,
            state_hash=state_hash(state),
        )
        if tpu_run.should_save(step, every=2):
            tpu_run.save_inline(step, state)


def fail(kind: str, reason: object) -> int:
    message = " ".join(str(reason).split())
    tpu_run.emit("failed", kind=kind, message=message)
    print(message, file=sys.stderr)
    return 1


def main() -> int:
    try:
        import jax
    except ImportError as error:
        return fail("missing_jax", error)
    # The batches are defined by this generator, whatever the version's or the user's default.
    jax.config.update("jax_default_prng_impl", "threefry2x32")
    jax.config.update("jax_threefry_partitionable", True)
    jax.config.update("jax_enable_x64", False)
    # Every step is read at once, so handing it to another thread would only add a wait.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    try:
        jax.devices()
    except RuntimeError as error:
        return fail("no_backend", error)
    except AssertionError:  # What JAX raises, without a word, where it sees no GPU.
        return fail("no_backend", f"JAX found no device for {jax.config.jax_platforms}")
    train()
    return 0


if __name__ == "__main__":
    sys.exit(main())
