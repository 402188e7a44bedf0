"""Saving and restoring, and the reports of both."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .counting import loop
from .events import emit, reporter
from .flattening import Flattened
from .frameworks import torch_process_count
from .generators import set_global_generators
from .inline_state import read_inline, require_json
from .leaves import value_digest
from .rebuilding import State
from .settings import CHECKING, IN_BUCKET, checkpoint_dir, resume_from
from .state_file import read_safetensors, write_safetensors
from .unfinished import finish_saves_before_exit, is_orbax_at_work, report_when_finished


def save(step: int, state: Any) -> Path:
    """Write `state` and the global random generators to `step-N.safetensors`; return its path."""
    if torch_process_count() > 1:
        raise RuntimeError(
            "tpu_run.save cannot hold the state of several torch processes: "
            "save with torch.distributed.checkpoint, then call tpu_run.saved"
        )
    if IN_BUCKET:
        raise RuntimeError(
            "tpu_run.save writes to a disk, and checkpoints.dir is in a bucket: "
            "leave that key out, and cloud.bucket gets every checkpoint"
        )
    flat = Flattened(state)
    path: Path = checkpoint_dir / f"step-{int(step)}.safetensors"
    write_safetensors(path, int(step), flat)
    _report_checkpoint(step, {"path": str(path), **flat.evidence()})
    return path


def save_inline(step: int, state: dict[str, Any]) -> None:
    """Hand a small dict of JSON values to the launcher, which keeps it in `checkpoint.json`."""
    if not isinstance(state, dict):
        raise TypeError(f"inline state must be a dict, not {type(state).__name__}")
    require_json(state, "state")
    # The state is its own evidence. Digests serve only to set it beside a `restored` event.
    evidence = Flattened(state).evidence() if CHECKING else {}
    _report_checkpoint(step, {"state": state, **evidence})


def restore(state: State, *, hash_with: Callable[[State], str] | None = None) -> State:
    """Return the state to go on from: the checkpoint's on a resume, else `state` itself.

    `state` is the template that gives classes, devices and shardings. Objects with a
    `load_state_dict`, torch parameters and random generators in it are restored in place.
    A script that logs a `state_hash` of its own making passes that function as `hash_with`.
    """
    if resume_from is None:
        return state
    if resume_from.endswith(".json"):
        step, state = read_inline(resume_from, state)
    else:
        step, state, loop.restored_generators = read_safetensors(resume_from, state)
        set_global_generators(loop.restored_generators)
    _report_restored(step, state, {"state_hash": hash_with(state)} if hash_with else {})
    return state


def load(path: str | os.PathLike[str], template: State) -> State:
    """Read any file that `save` wrote, without reporting a resume."""
    return read_safetensors(path, template)[1]


def saved(step: int, path: str | os.PathLike[str], state: Any = None) -> None:
    """Report a checkpoint that the script wrote by itself, inside `checkpoint_dir`.

    An asynchronous Orbax save is reported once it is finished. With `state`, `check` can name
    what a resume loses.
    """
    fields = {"path": os.fspath(path) if IN_BUCKET else os.path.abspath(path)}
    if state is not None:
        fields.update(Flattened(state, skip_unknown=True).evidence())
    finish_saves_before_exit()
    if IN_BUCKET:
        # There it is the launcher that waits for the save to finish.
        _report_checkpoint(step, {**fields, "orbax_at_work": is_orbax_at_work()})
        return
    loop.just_saved = True
    reporter.announce_backend()
    reporter.flush()
    report_when_finished({"event": "checkpoint", "step": int(step), **fields})


def restored(step: int, state: Any = None) -> None:
    """Report that the script restored `step` by itself; `steps` goes on from there."""
    _report_restored(step, state, {})


def _report_restored(step: int, state: Any, fields: dict[str, Any]) -> None:
    loop.restored_step = int(step)
    if state is not None:
        leaves = Flattened(state, skip_unknown=True).evidence().get("leaves")
        if leaves is not None:
            fields = {
                "state_hash": value_digest(sorted(leaves.items())),
                "leaves": leaves,
                **fields,
            }
    emit("restored", step=int(step), **fields)


def _report_checkpoint(step: int, fields: dict[str, Any]) -> None:
    loop.just_saved = True
    reporter.announce_backend()
    reporter.flush({"event": "checkpoint", "step": int(step), **fields})
