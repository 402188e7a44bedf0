"""Fault: the scheduler is not saved, so a resume goes through the warm-up again."""

import torch

import torch_model
import tpu_run

model, optimizer = torch_model.build()
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: min(1, (done + 1) / 20))

state = tpu_run.restore({"model": model, "optimizer": optimizer})
for step in tpu_run.steps():
    loss = torch_model.update(model, optimizer)
    scheduler.step()
    tpu_run.log(step, loss=loss)
    if tpu_run.should_save(step):
        tpu_run.save(step, state)
