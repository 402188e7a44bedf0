"""Times commands side by side, and holds each ratio against its target."""

import os
import statistics
import subprocess
import time
from dataclasses import dataclass

from harness import BINARY

BENCHMARKS = {}


def benchmark(function):
    """Registers a function that takes a Cli and yields Rows."""
    BENCHMARKS[function.__name__] = function
    return function


@dataclass
class Row:
    what: str
    ours: float
    against: str
    theirs: float
    target: float
    unit: str = "s"

    @property
    def ratio(self):
        return self.ours / self.theirs

    def __str__(self):
        verdict = "ok" if self.ratio <= self.target else "MISSED"
        return (
            f"{self.what:<46} {self.ours:9.4g} {self.unit:<3} {self.against:<30} "
            f"{self.theirs:9.4g} {self.unit:<3} {self.ratio:7.3g}x (target {self.target:g}) {verdict}"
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


def medians(rounds, *measures, warm_up=True):
    """Takes turns, so that a busy moment weighs on all alike."""
    samples = [[measure() for measure in measures] for _ in range(rounds + warm_up)]
    return [statistics.median(column) for column in zip(*samples[warm_up:], strict=True)]
