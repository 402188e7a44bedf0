"""Sound: the whole job takes milliseconds, and could end before any signal lands."""

import tpu_run

state = tpu_run.restore({"root": 100.0})
for step in tpu_run.steps():
    state["root"] = (state["root"] + 2 / state["root"]) / 2
    tpu_run.log(step, loss=abs(state["root"] ** 2 - 2))
    if tpu_run.should_save(step):
        tpu_run.save_inline(step, state)
