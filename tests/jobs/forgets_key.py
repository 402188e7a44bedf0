"""Fault: the random key is not part of the state, so a resume draws the first batches again."""

import jax_model
import tpu_run

params = jax_model.initial_params()
opt_state = jax_model.initial_moments(params)
key = jax_model.initial_key()

params, opt_state = tpu_run.restore({"params": params, "opt_state": opt_state}).values()
for step in tpu_run.steps():
    key, batch = jax_model.draw_batch(key)
    params, opt_state, loss = jax_model.adam_step(params, opt_state, batch)
    tpu_run.log(step, loss=loss)
    if tpu_run.should_save(step):
        tpu_run.save(step, {"params": params, "opt_state": opt_state})
