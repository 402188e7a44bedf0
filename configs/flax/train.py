"""Teach a small transformer to continue arithmetic sequences, with Flax, Optax and Orbax."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
import orbax.checkpoint as ocp
from flax.training import train_state

import tpu_run

VOCABULARY, LENGTH, BATCH_SIZE = 32, 16, 16
settings = {"seed": 0, "layers": 6, "width": 64, "learning_rate": 0.003} | tpu_run.params
total_steps = tpu_run.target(default=100)


class Transformer(nn.Module):
    layers: int
    width: int

    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        x = nn.Embed(VOCABULARY, self.width)(tokens)
        x += nn.Embed(LENGTH, self.width)(jnp.arange(LENGTH))
        mask = nn.make_causal_mask(tokens)
        for _ in range(self.layers):
            x += nn.MultiHeadAttention(num_heads=4)(nn.LayerNorm()(x), mask=mask)
            hidden = nn.gelu(nn.Dense(4 * self.width)(nn.LayerNorm()(x)))
            x += nn.Dropout(0.1, deterministic=False)(nn.Dense(self.width)(hidden))
        return nn.Dense(VOCABULARY)(nn.LayerNorm()(x))


class TrainState(train_state.TrainState):
    key: jax.Array  # In the state, so that a resume draws the same batches and dropout masks.


model = Transformer(settings["layers"], settings["width"])
schedule = optax.cosine_decay_schedule(settings["learning_rate"], total_steps)
optimizer = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(schedule))


@jax.jit
def initial_state() -> Any:
    key, init_key = jax.random.split(jax.random.key(settings["seed"]))
    params = model.init(init_key, jnp.zeros((1, LENGTH), jnp.int32))
    return TrainState.create(apply_fn=model.apply, params=params, tx=optimizer, key=key)


@jax.jit
def update(state: Any) -> tuple[Any, jax.Array]:
    key, batch_key, dropout_key = jax.random.split(state.key, 3)
    first, gap = jax.random.randint(batch_key, (2, BATCH_SIZE, 1), 0, VOCABULARY)
    tokens = (first + gap % 4 * jnp.arange(LENGTH + 1)) % VOCABULARY

    def loss_of(params: Any) -> jax.Array:
        logits = state.apply_fn(params, tokens[:, :-1], rngs={"dropout": dropout_key})
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    loss, gradients = jax.value_and_grad(loss_of)(state.params)
    return state.apply_gradients(grads=gradients, key=key), loss


def main() -> None:
    # Placed as restored arrays are, so that a resume finds `update` in the compile cache.
    state = jax.device_put(initial_state(), jax.devices()[0])
    with ocp.StandardCheckpointer() as checkpointer:
        if tpu_run.resume_from:
            state = checkpointer.restore(tpu_run.resume_from, state)
            tpu_run.restored(int(state.step), state)

        for step in tpu_run.steps(total_steps):
            state, loss = update(state)
            tpu_run.log(step, loss=loss, examples=BATCH_SIZE)
            if tpu_run.should_save(step, every=20):
                path = tpu_run.checkpoint_dir / str(step)
                checkpointer.save(path, state, force=True)  # Returns while it is still writing.
                tpu_run.saved(step, path, state)
                print(f"step {step}: loss {loss:.4f}")


if __name__ == "__main__":
    main()
