"""Saves that Orbax is still writing in the background."""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import sys
import threading
import time
from pathlib import Path
from typing import Any

from .events import reporter

unfinished_saves: list[dict[str, Any]] = []
_saves_lock = threading.Lock()


def report_when_finished(event: dict[str, Any]) -> None:
    unfinished_saves.append(event)
    _report_finished_saves()
    if unfinished_saves:
        threading.Thread(target=_await_save, args=(event["step"],), daemon=True).start()


def is_orbax_at_work() -> bool:
    """By its newer interface, which leaves no sign in a bucket until it has finished."""
    targets = (getattr(thread, "_target", None) for thread in threading.enumerate())
    return any(getattr(t, "__qualname__", "") == "AsyncRunner._run_loop" for t in targets)


@functools.cache
def finish_saves_before_exit() -> None:
    """Python shuts down the thread pools that Orbax needs before `atexit` has its turn."""

    def wait_for_orbax() -> None:
        for thread in threading.enumerate():
            if thread.name.startswith(("async_save", "save_finalize")):
                thread.join()

    # These hooks run last to first, and the pools' is older. Once they have run, it is too late.
    with contextlib.suppress(RuntimeError):
        threading._register_atexit(wait_for_orbax)  # type: ignore[attr-defined]


def _report_finished_saves() -> None:
    with _saves_lock:
        # Newest first: an older save cannot vanish between the look at it and its successor.
        finished = [event for event in unfinished_saves[::-1] if _is_finished(Path(event["path"]))]
        for event in reversed(finished):
            reporter.write(event)
        # What is older than a finished save, yet missing, was pruned or given up.
        if finished:
            del unfinished_saves[: unfinished_saves.index(finished[0]) + 1]


def _await_save(step: int) -> None:
    while any(event["step"] == step for event in unfinished_saves[:]):
        time.sleep(0.01)
        _report_finished_saves()


def _is_finished(path: Path) -> bool:
    """Orbax either renames a finished folder into place, or writes in place and then marks it."""
    try:
        metadata = json.loads((path / "_CHECKPOINT_METADATA").read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        return path.exists()
    except ValueError:
        return False
    return bool(metadata.get("commit_timestamp_nsecs")) or (path / "commit_success.txt").exists()


@atexit.register
def _report_the_rest() -> None:
    reporter.flush()
    _report_finished_saves()
    for event in unfinished_saves:
        print(f"tpu_run: the checkpoint {event['path']} was never finished", file=sys.stderr)
