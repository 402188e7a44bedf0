"""Fault: a resume loads the parameters, but not batch norm's running statistics."""

import torch

import plain_script
import torch_model

flags = plain_script.parse_flags()
model, optimizer = torch_model.build()
done = 0
if flags.resume:
    checkpoint = torch.load(flags.resume)
    weights = {name: checkpoint["model"][name] for name, _ in model.named_parameters()}
    model.load_state_dict(weights, strict=False)
    optimizer.load_state_dict(checkpoint["optimizer"])
    torch.set_rng_state(checkpoint["rng"])
    done = checkpoint["step"]

torch_model.train_and_save(model, optimizer, done, flags)
