"""The JAX model that the jobs share: a tiny network, trained with Adam on noisy batches."""

import jax
import jax.numpy as jnp
import numpy as np

INPUTS = np.linspace(-1, 1, 256, dtype=np.float32).reshape(-1, 1)
BATCH_SIZE = 16


def initial_params():
    rng = np.random.default_rng(0)
    shapes = {"hidden": (1, 8), "output": (8, 1)}
    return {name: jnp.asarray(rng.normal(size=shape), "float32") for name, shape in shapes.items()}


def initial_moments(params):
    zeros = jax.tree.map(np.zeros_like, params)
    return jax.device_put({"count": np.int32(0), "mu": zeros, "nu": zeros})


def initial_key():
    return jnp.asarray(np.array([0, 1], np.uint32))


def initial_state():
    params = initial_params()
    return {"params": params, "opt_state": initial_moments(params), "key": initial_key()}


def loss_of(params, batch):
    predictions = jnp.tanh(batch @ params["hidden"]) @ params["output"]
    return jnp.mean((predictions - jnp.sin(3 * batch)) ** 2)


@jax.jit
def draw_batch(key):
    key, sample = jax.random.split(key)
    return key, jax.random.uniform(sample, (BATCH_SIZE, 1), minval=-1)


@jax.jit
def adam_step(params, opt_state, batch, learning_rate=0.05):
    loss, gradients = jax.value_and_grad(loss_of)(params, batch)
    count = opt_state["count"] + 1
    mu = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, opt_state["mu"], gradients)
    nu = jax.tree.map(lambda n, g: 0.99 * n + 0.01 * g * g, opt_state["nu"], gradients)
    size = learning_rate * jnp.sqrt(1 - 0.99**count) / (1 - 0.9**count)
    params = jax.tree.map(lambda p, m, n: p - size * m / (jnp.sqrt(n) + 1e-8), params, mu, nu)
    return params, {"count": count, "mu": mu, "nu": nu}, loss


def update(state, learning_rate=0.05):
    """One step. Other entries of `state` are carried over."""
    key, batch = draw_batch(state["key"])
    params, opt_state, loss = adam_step(state["params"], state["opt_state"], batch, learning_rate)
    return {**state, "params": params, "opt_state": opt_state, "key": key}, float(loss)


def _name(path):
    return jax.tree_util.keystr(path, simple=True, separator=".")


def write_npz(file, state):
    np.savez(file, **{_name(path): leaf for path, leaf in jax.tree.leaves_with_path(state)})


def read_npz(path, template):
    with np.load(path) as arrays:
        return jax.tree.map_with_path(lambda at, _: jnp.asarray(arrays[_name(at)]), template)
