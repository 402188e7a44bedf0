"""Sound: batches and dropout come from torch's global generator, which tpu_run saves unasked."""

import torch_model
import tpu_run

model, optimizer = torch_model.build()
state = tpu_run.restore({"model": model, "optimizer": optimizer})
for step in tpu_run.steps():
    tpu_run.log(step, loss=torch_model.update(model, optimizer))
    if tpu_run.should_save(step):
        tpu_run.save(step, state)
