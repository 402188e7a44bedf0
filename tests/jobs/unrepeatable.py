"""Sound but unrepeatable: noise in the last digits, as from a sum whose order varies on a GPU."""

import random

import jax_model
import tpu_run

entropy = random.SystemRandom()
state = tpu_run.restore(jax_model.initial_state())
for step in tpu_run.steps():
    state, loss = jax_model.update(state, learning_rate=0.05 * (1 + entropy.uniform(-1e-4, 1e-4)))
    tpu_run.log(step, loss=loss)
    if tpu_run.should_save(step):
        tpu_run.save(step, state)
