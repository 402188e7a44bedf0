"""What a script that knows nothing of the launcher does by itself: flags, log lines, files."""

import argparse
import contextlib
from pathlib import Path


def parse_flags():
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, required=True)
    parser.add_argument("--save-every", type=int, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--resume", type=Path)
    return parser.parse_args()


def print_step(step, loss):
    print(f"step {step} loss {loss!r}", flush=True)


def save_is_due(step, flags):
    return step % flags.save_every == 0 or step == flags.steps


@contextlib.contextmanager
def atomically(path):
    draft = path.with_name("saving.tmp")
    with draft.open("wb") as file:
        yield file
    draft.replace(path)
