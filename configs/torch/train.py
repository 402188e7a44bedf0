"""Teach a small network to tell a disc from its surroundings, with plain PyTorch."""

import argparse

import torch
from torch import nn

import tpu_run

BATCH_SIZE = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", choices=["cpu", "gpu"], default="cpu")
    device = "cuda" if parser.parse_args().platform == "gpu" else "cpu"
    settings = {"seed": 0, "learning_rate": 0.01} | tpu_run.params
    total_steps = tpu_run.target(default=300)

    torch.manual_seed(settings["seed"])
    model = nn.Sequential(
        nn.Linear(2, 64), nn.BatchNorm1d(64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 2)
    ).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=settings["learning_rate"])
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, total_steps)

    # The global random generator, which batches and dropout draw from, is saved along with these.
    state = tpu_run.restore({"model": model, "optimizer": optimizer, "scheduler": scheduler})
    for step in tpu_run.steps(total_steps):
        points = torch.randn(BATCH_SIZE, 2, device=device)
        loss = nn.functional.cross_entropy(model(points), (points.norm(dim=1) < 1.2).long())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
        tpu_run.log(step, loss=loss, examples=BATCH_SIZE)
        if tpu_run.should_save(step, every=50):
            tpu_run.save(step, state)
            print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
