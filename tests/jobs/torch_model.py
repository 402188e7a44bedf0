"""The torch model that the jobs share: a tiny network with batch norm and dropout."""

import torch
from torch import nn

import plain_script


def build():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = nn.Sequential(
        nn.Linear(1, 8, bias=False), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.1), nn.Linear(8, 1)
    )
    return model, torch.optim.Adam(model.parameters(), lr=0.05)


def batch_loss(model):
    batch = torch.rand(16, 1) * 2 - 1
    return nn.functional.mse_loss(model(batch), torch.sin(3 * batch))


def update(model, optimizer):
    loss = batch_loss(model)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.item()


def train_and_save(model, optimizer, done, flags):
    """The sound loop of a script that knows nothing of the launcher."""
    for step in range(done + 1, flags.steps + 1):
        plain_script.print_step(step, update(model, optimizer))
        if plain_script.save_is_due(step, flags):
            checkpoint = {
                "step": step,
                "model": model.state_dict(),
                "optimizer": optimizer.state_dict(),
                "rng": torch.get_rng_state(),
            }
            with plain_script.atomically(flags.out / f"step-{step}.pt") as file:
                torch.save(checkpoint, file)
