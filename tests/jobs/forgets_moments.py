"""Fault: Adam's moments are saved, but a resume starts them from zero."""

import jax_model
import tpu_run
from plain_script import atomically

state = jax_model.initial_state()
if tpu_run.resume_from:
    loaded = jax_model.read_npz(tpu_run.resume_from, state)
    state.update(params=loaded["params"], key=loaded["key"])
    tpu_run.restored(int(loaded["opt_state"]["count"]), state)

for step in tpu_run.steps():
    state, loss = jax_model.update(state)
    tpu_run.log(step, loss=loss)
    if tpu_run.should_save(step):
        path = tpu_run.checkpoint_dir / f"step-{step}.npz"
        with atomically(path) as file:
            jax_model.write_npz(file, state)
        tpu_run.saved(step, path, state)
