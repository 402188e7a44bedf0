"""Times commands side by side, and holds each ratio against its target."""

import os
import shutil
import statistics
import subprocess
import time
from dataclasses import dataclass
from types import SimpleNamespace

from harness import BINARY

BENCHMARKS = {}
PEER_BENCHMARKS = {}
SETTINGS = SimpleNamespace(scale=1)
LAUNCH = ("tpu-run", "launch", "--platform", "cpu")


def benchmark(function):
    """Registers a function that takes a Cli and yields Rows."""
    BENCHMARKS[function.__name__] = function
    return function


def peer_benchmark(function):
    """The same, for one that needs --peers."""
    PEER_BENCHMARKS[function.__name__] = function
    return function


def scaled(size):
    """As --scale has it, but never so small that a tenth of it is less than two."""
    return max(round(size * SETTINGS.scale), 20)


@dataclass
class Row:
    what: str
    ours: float
    against: str
    theirs: float
    target: float | None
    unit: str = "s"

    @property
    def ratio(self):
        return self.ours / self.theirs

    @property
    def missed(self):
        return self.target is not None and self.ratio > self.target

    def __str__(self):
        verdict = "(no target)"
        if self.target is not None:
            verdict = f"(target {self.target:g}) {'MISSED' if self.missed else 'ok'}"
        return (
            f"{self.what:<46} {self.ours:9.4g} {self.unit:<3} {self.against:<30} "
            f"{self.theirs:9.4g} {self.unit:<3} {self.ratio:7.3g}x {verdict}"
        )


def timer(cli, *command, before=None, env=None):
    """A function that runs the command once, silently, and returns its seconds."""
    words = [str(BINARY if word == "tpu-run" else word) for word in command]

    def run():
        if before:
            before()
        with open(os.devnull, "wb") as null:
            start = time.perf_counter()
            subprocess.run(
                words,
                cwd=cli.folder,
                env={**cli.env, **(env or {})},
                stdout=null,
                stderr=null,
                check=True,
            )
            return time.perf_counter() - start

    return run


def remover(cli, *names):
    """A function that removes these folders, and leaves the disk with nothing to write."""

    def remove():
        for name in names:
            shutil.rmtree(cli.folder / name, ignore_errors=True)
        os.sync()

    return remove


def medians(rounds, *measures, warm_up=True):
    """Takes turns, so that a busy moment weighs on all alike."""
    samples = [[measure() for measure in measures] for _ in range(rounds + warm_up)]
    return [statistics.median(column) for column in zip(*samples[warm_up:], strict=True)]
