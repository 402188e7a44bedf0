"""Loaded by every Python on a host of a slice: reports an uncaught exception at once.

JAX waits five minutes at exit for its other processes, which are waiting for this one.
"""

from __future__ import annotations

import importlib.machinery
import importlib.util
import json
import os
import sys
from types import TracebackType


def load_shadowed() -> None:
    elsewhere = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__, elsewhere)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    show(kind, error, trace)
    # Any other Python may be a helper whose failure the job can bear.
    distributed = sys.modules.get("jax.distributed")
    if getattr(distributed, "is_initialized", bool)() and isinstance(error, Exception):
        message = " ".join(f"{kind.__name__}: {error}".split())[:300]
        sys.stdout.flush()
        with open(os.environ["TPU_RUN_EVENTS"], "a") as events:
            events.write(json.dumps({"event": "failed", "message": message}) + "\n")


load_shadowed()
show, sys.excepthook = sys.excepthook, report
