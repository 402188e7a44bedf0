"""Fault: the position in the data is not saved, so a resume reads from the top again."""

import jax_model
import tpu_run

params = jax_model.initial_params()
state = tpu_run.restore({"params": params, "opt_state": jax_model.initial_moments(params)})
position = 0
for step in tpu_run.steps():
    batch = jax_model.INPUTS[position : position + jax_model.BATCH_SIZE]
    position = (position + jax_model.BATCH_SIZE) % len(jax_model.INPUTS)
    state["params"], state["opt_state"], loss = jax_model.adam_step(**state, batch=batch)
    tpu_run.log(step, loss=loss)
    if tpu_run.should_save(step):
        tpu_run.save(step, state)
