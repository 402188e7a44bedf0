"""Teach a small network to tell a disc from its surroundings, with PyTorch/XLA."""

import argparse
from pathlib import Path

import torch
import torch_xla
import torch_xla.core.xla_model as xm
from torch import nn
from torch_xla.test.test_utils import print_training_update

BATCH_SIZE = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--save-every", type=int, default=20)
    parser.add_argument("--out", type=Path, default=Path("checkpoints"))
    parser.add_argument("--resume", type=Path)
    flags = parser.parse_args()
    flags.out.mkdir(parents=True, exist_ok=True)

    torch.manual_seed(0)
    device = torch_xla.device()
    model = nn.Sequential(nn.Linear(2, 64), nn.ReLU(), nn.Linear(64, 2)).to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    batches = torch.Generator().manual_seed(1)
    done = 0
    if flags.resume:
        checkpoint = torch.load(flags.resume)
        model.load_state_dict(checkpoint["model"])
        optimizer.load_state_dict(checkpoint["optimizer"])
        batches.set_state(checkpoint["batches"])
        done = checkpoint["done"]
    torch_xla.sync()

    tracker = xm.RateTracker()
    for step in range(done, flags.steps):
        points = torch.randn(BATCH_SIZE, 2, generator=batches)
        labels = (points.norm(dim=1) < 1.2).long()
        loss = nn.functional.cross_entropy(model(points.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        torch_xla.sync()
        tracker.add(BATCH_SIZE)
        print_training_update(device, step, loss.item(), tracker.rate(), tracker.global_rate(), 1)

        done = step + 1
        if done % flags.save_every == 0 or done == flags.steps:
            checkpoint = {
                "model": model.state_dict(),
                "optimizer": optimizer.state_dict(),
                "batches": batches.get_state(),
                "done": done,
            }
            # Renamed once whole, so that a crash never leaves half a checkpoint.
            xm.save(checkpoint, flags.out / "saving.tmp")
            (flags.out / "saving.tmp").replace(flags.out / f"step-{done}.pt")


if __name__ == "__main__":
    main()
