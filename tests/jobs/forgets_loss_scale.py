"""Fault: the loss scale is not saved, so a resume overflows and skips updates until it settles."""

import torch

import torch_model
import tpu_run

model, optimizer = torch_model.build()
scaler = torch.amp.GradScaler("cpu", init_scale=2.0**24, backoff_factor=2.0**-12)

state = tpu_run.restore({"model": model, "optimizer": optimizer})
for step in tpu_run.steps():
    with torch.autocast("cpu", torch.float16):
        loss = torch_model.batch_loss(model)
    optimizer.zero_grad()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    tpu_run.log(step, loss=loss)
    if tpu_run.should_save(step):
        tpu_run.save(step, state)
