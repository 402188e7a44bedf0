"""Fault: the optimiser is saved, but a resume never loads it."""

import torch

import plain_script
import torch_model

flags = plain_script.parse_flags()
model, optimizer = torch_model.build()
done = 0
if flags.resume:
    checkpoint = torch.load(flags.resume)
    model.load_state_dict(checkpoint["model"])
    torch.set_rng_state(checkpoint["rng"])
    done = checkpoint["step"]

torch_model.train_and_save(model, optimizer, done, flags)
