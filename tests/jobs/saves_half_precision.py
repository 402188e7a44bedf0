"""Fault: the parameters are saved as float16, to halve the file."""

import jax

import jax_model
import tpu_run
from plain_script import atomically


def with_params_as(dtype, state):
    return {**state, "params": jax.tree.map(lambda array: array.astype(dtype), state["params"])}


state = jax_model.initial_state()
if tpu_run.resume_from:
    state = with_params_as("float32", jax_model.read_npz(tpu_run.resume_from, state))
    tpu_run.restored(int(state["opt_state"]["count"]), state)

for step in tpu_run.steps():
    state, loss = jax_model.update(state)
    tpu_run.log(step, loss=loss)
    if tpu_run.should_save(step):
        path = tpu_run.checkpoint_dir / f"step-{step}.npz"
        with atomically(path) as file:
            jax_model.write_npz(file, with_params_as("float16", state))
        tpu_run.saved(step, path, state)
