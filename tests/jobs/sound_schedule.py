"""Sound: the learning rate depends on the target, so 4 steps are not the first 4 of 8."""

import math

import jax_model
import tpu_run

state = tpu_run.restore(jax_model.initial_state())
for step in tpu_run.steps():
    learning_rate = 0.05 * math.cos(step / tpu_run.target())
    state, loss = jax_model.update(state, learning_rate)
    tpu_run.log(step, loss=loss)
    if tpu_run.should_save(step):
        tpu_run.save(step, state)
