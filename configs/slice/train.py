"""Fit a small network to a wave, with the batch split over every device of every host."""

import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import NamedSharding, PartitionSpec

import tpu_run

EXAMPLES_PER_DEVICE = 32
MOMENTUM = 0.9
SETTINGS = {"seed": 0, "width": 64, "learning_rate": 0.05} | tpu_run.params


def initial_state() -> dict[str, Any]:
    random, width = np.random.default_rng(SETTINGS["seed"]), SETTINGS["width"]
    params = {
        "hidden": random.standard_normal((2, width), np.float32),
        "bias": np.zeros(width, np.float32),
        "output": random.standard_normal(width, np.float32) / width,
    }
    return {"params": params, "velocity": jax.tree.map(np.zeros_like, params)}


def own_points(step: int) -> Any:
    """This host's share of a batch. It follows from the step, so there is no position to save."""
    random = np.random.default_rng([SETTINGS["seed"], step, jax.process_index()])
    return random.standard_normal((EXAMPLES_PER_DEVICE * jax.local_device_count(), 2), np.float32)


def error(params: Any, points: Any) -> Any:
    predicted = jnp.tanh(points @ params["hidden"] + params["bias"]) @ params["output"]
    return jnp.mean((predicted - jnp.sin(points.sum(axis=1))) ** 2)


def update(state: Any, points: Any) -> Any:
    # The mean is over the whole batch, so the compiler sums the gradients across hosts.
    loss, gradient = jax.value_and_grad(error)(state["params"], points)
    velocity = jax.tree.map(lambda v, g: MOMENTUM * v + g, state["velocity"], gradient)
    params = jax.tree.map(lambda p, v: p - SETTINGS["learning_rate"] * v, state["params"], velocity)
    return {"params": params, "velocity": velocity}, loss


def main() -> None:
    if int(os.environ.get("TPU_RUN_HOST_COUNT", "1")) > 1:
        jax.distributed.initialize()
    mesh = jax.sharding.Mesh(np.array(jax.devices()), ("batch",))
    everywhere = NamedSharding(mesh, PartitionSpec())
    split = NamedSharding(mesh, PartitionSpec("batch"))
    compiled = jax.jit(update, out_shardings=everywhere)

    state = tpu_run.restore(jax.device_put(initial_state(), everywhere))
    for step in tpu_run.steps(default=300):
        points = jax.make_array_from_process_local_data(split, own_points(step))
        state, loss = compiled(state, points)
        tpu_run.log(step, loss=float(loss), examples=len(points))
        # Every host asks at every step, and all get the same answer.
        if tpu_run.should_save(step, every=50):
            tpu_run.save(step, state)
            print(f"step {step}: loss {float(loss):.4f}")


if __name__ == "__main__":
    main()
