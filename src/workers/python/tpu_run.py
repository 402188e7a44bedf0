"""Make a training script report to tpu-run, save its state and resume from it.

    state = tpu_run.restore(state)
    for step in tpu_run.steps(default=100):
        state, loss = update(state)
        tpu_run.log(step, loss=loss)
        if tpu_run.should_save(step):
            tpu_run.save(step, state)

Step N is the Nth update, so the checkpoint of step N holds the state after N updates.
This file needs only the standard library. It uses JAX, torch and NumPy when the job does.
"""

from __future__ import annotations

import atexit
import collections
import contextlib
import copy
import ctypes
import hashlib
import importlib
import json
import os
import select
import signal
import struct
import sys
import threading
import time
import types
import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TypeVar, cast

__all__ = [
    "checkpoint_dir",
    "emit",
    "load",
    "log",
    "output_dir",
    "params",
    "restore",
    "restored",
    "resume_from",
    "save",
    "save_inline",
    "saved",
    "should_save",
    "steps",
    "stopping",
    "target",
    "trainer_callback",
]

State = TypeVar("State")

params: dict[str, Any] = json.loads(os.environ.get("TPU_RUN_PARAMS", "{}"))
_GIVEN_DIR = os.environ.get("TPU_RUN_CHECKPOINT_DIR", "checkpoints")
_IN_BUCKET = _GIVEN_DIR.startswith("gs://")
# An address stays a string, since Path would turn its "//" into "/".
checkpoint_dir: Any = _GIVEN_DIR if _IN_BUCKET else Path(_GIVEN_DIR).absolute()
output_dir = Path(os.environ.get("TPU_RUN_OUTPUT_DIR", "outputs")).absolute()
resume_from: str | None = os.environ.get("TPU_RUN_RESUME_FROM") or None

_CHECKING = os.environ.get("TPU_RUN_CHECKING") == "1"
_CHECKPOINT_EVERY = int(os.environ.get("TPU_RUN_CHECKPOINT_EVERY") or 0)
_HOST_COUNT = int(os.environ.get("TPU_RUN_HOST_COUNT") or 1)
_STOP_FILE = os.environ.get("TPU_RUN_STOP_FILE")
# Outside `check`, larger states are not hashed here: the accelerator would wait for it.
_SMALL_STATE_BYTES = 1 << 20
_UNBATCHED_STEPS = 100
_BATCH_SECONDS = 0.05


# The loop


def target(default: int | None = None) -> int:
    """The step to reach: the launcher's `steps`, else `default`."""
    configured = os.environ.get("TPU_RUN_STEPS")
    if configured:
        return int(configured)
    if default is None:
        raise ValueError("no step target: launch with --steps N, or pass default=N")
    return default


def steps(
    default: int | None = None,
    *,
    final_metrics: Callable[[], Mapping[str, Any]] | None = None,
) -> Iterator[int]:
    """Count from the step after the restored one up to `target(default)`, inclusive.

    The loop ends early when the job is being stopped, after the save that `should_save` asks for.
    If it reaches the target it reports `completed`, with whatever `final_metrics()` returns.
    """
    _loop.target = target(default)
    return _count(_loop.target, sys._getframe(1) if _CHECKING else None, final_metrics)


def log(step: int, /, **metrics: Any) -> None:
    """Report a finished step. A metric still being computed is read later, not waited for."""
    _events.progress(int(step), metrics)


def should_save(step: int, *, every: int | None = None) -> bool:
    """True every `checkpoint_every` steps (`every`, if unset), at the target, and when stopped."""
    _loop.can_save = True
    if _stop_agreed(step):
        _loop.stop_granted = True
        return True
    interval = _CHECKPOINT_EVERY or every
    return bool(step == _loop.target or (interval and step % interval == 0))


def stopping() -> bool:
    """Whether the job has been asked to stop."""
    return _loop.term_received or (_STOP_FILE is not None and os.access(_STOP_FILE, os.F_OK))


def emit(event: str, /, **fields: Any) -> None:
    """Send any event to the launcher, after the steps logged so far."""
    _events.announce_backend(wait_for_framework=True)
    _events.flush()
    _events.write({"event": event, **fields})


class _Loop:
    """What this process knows about its training loop."""

    def __init__(self) -> None:
        self.target: int | None = None
        self.restored_step = 0
        self.restored_generators: dict[str, Any] = {}
        self.just_saved = False
        self.can_save = False
        self.term_received = False
        self.stop_granted = False
        self.stop_group: Any = None


_loop = _Loop()


def _count(
    last: int,
    caller: types.FrameType | None,
    final_metrics: Callable[[], Mapping[str, Any]] | None,
) -> Iterator[int]:
    done = first = _loop.restored_step
    _events.announce_backend(wait_for_framework=True)
    # Again, since set-up after `restore` may have drawn numbers that the saved run drew long ago.
    _set_global_generators(_loop.restored_generators)
    _loop.restored_generators = {}
    with _catching_term():
        while done < last:
            nothing_to_save = done > first and (_loop.just_saved or not _loop.can_save)
            if _loop.stop_granted or (nothing_to_save and _stopping_alone()):
                _events.flush()
                return
            if caller is not None and (done == first or _loop.just_saved):
                emit("variables", step=done, leaves=_variable_digests(caller))
            _loop.just_saved = False
            yield done + 1
            done += 1
        metrics = final_metrics() if final_metrics else {}
        _events.announce_backend()
        emit("completed", step=done, **{name: _plain(value) for name, value in metrics.items()})


def _stop_agreed(step: int) -> bool:
    """Saving is collective in a job of several processes, so all must pick the same step."""
    distributed = sys.modules.get("jax._src.distributed")
    if distributed and distributed.global_state.preemption_sync_manager is not None:
        # JAX agrees on a step once it has had TERM, which a wrapper script may not pass on.
        if stopping() and not _loop.term_received:
            _loop.term_received = True
            os.kill(os.getpid(), signal.SIGTERM)
        multihost = importlib.import_module("jax.experimental.multihost_utils")
        if multihost.reached_preemption_sync_point(step):
            return True
    elif _in_torch_slice():
        return _any_torch_process_stopping()
    return _stopping_alone()


def _in_torch_slice() -> bool:
    group = sys.modules.get("torch.distributed")
    return bool(_HOST_COUNT > 1 and group and group.is_available() and group.is_initialized())


def _any_torch_process_stopping() -> bool:
    torch = sys.modules["torch"]
    if _loop.stop_group is None:
        # On the CPU, so that the vote does not wait for the accelerator.
        _loop.stop_group = torch.distributed.new_group(backend="gloo")
    votes = torch.tensor([int(stopping())], device="cpu")
    torch.distributed.all_reduce(votes, group=_loop.stop_group)
    return bool(votes.item())


def _stopping_alone() -> bool:
    return stopping() and _process_count() == 1


@contextlib.contextmanager
def _catching_term() -> Iterator[None]:
    previous = signal.getsignal(signal.SIGTERM)

    def on_term(number: int, frame: types.FrameType | None) -> None:
        _loop.term_received = True
        if callable(previous):
            previous(number, frame)

    def hand_back() -> None:
        if signal.getsignal(signal.SIGTERM) is on_term:
            signal.signal(signal.SIGTERM, previous)

    if _may_handle_term() and (_process_count() == 1 or _in_torch_slice()):
        signal.signal(signal.SIGTERM, on_term)
        os.register_at_fork(after_in_child=hand_back)  # A process pool ends its workers by TERM.
    try:
        yield
    finally:
        # TERM follows the stop file, and must not cut short a save that is still being written.
        if not stopping() and not _unfinished_saves:
            hand_back()


def _may_handle_term() -> bool:
    if threading.current_thread() is not threading.main_thread():
        return False
    # `signal.getsignal` does not see a handler that native code installed, so ask the system.
    # Python has one native handler for all of its signals, which an unused one reveals.
    signature = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_int)
    installed = signature(("PyOS_getsig", ctypes.pythonapi))
    if callable(signal.getsignal(signal.SIGTERM)):
        unused = signal.SIGVTALRM
        before = signal.signal(unused, signal.default_int_handler)
        is_pythons = installed(signal.SIGTERM) == installed(unused)
        signal.signal(unused, before)
        return bool(is_pythons)
    return bool(installed(signal.SIGTERM) == signal.SIG_DFL)


# Saving and restoring


def save(step: int, state: Any) -> Path:
    """Write `state` and the global random generators to `step-N.safetensors`; return its path."""
    if _torch_process_count() > 1:
        raise RuntimeError(
            "tpu_run.save cannot hold the state of several torch processes: "
            "save with torch.distributed.checkpoint, then call tpu_run.saved"
        )
    if _IN_BUCKET:
        raise RuntimeError(
            "tpu_run.save writes to a disk, and checkpoints.dir is in a bucket: "
            "leave that key out, and cloud.bucket gets every checkpoint"
        )
    flat = _Flattened(state)
    path: Path = checkpoint_dir / f"step-{int(step)}.safetensors"
    _write_safetensors(path, int(step), flat)
    _report_checkpoint(step, {"path": str(path), **flat.evidence()})
    return path


def save_inline(step: int, state: dict[str, Any]) -> None:
    """Hand a small dict of JSON values to the launcher, which keeps it in `checkpoint.json`."""
    if not isinstance(state, dict):
        raise TypeError(f"inline state must be a dict, not {type(state).__name__}")
    _require_json(state, "state")
    # The state is its own evidence. Digests serve only to set it beside a `restored` event.
    evidence = _Flattened(state).evidence() if _CHECKING else {}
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
        step, state = _read_inline(resume_from, state)
    else:
        step, state, _loop.restored_generators = _read_safetensors(resume_from, state)
        _set_global_generators(_loop.restored_generators)
    _report_restored(step, state, {"state_hash": hash_with(state)} if hash_with else {})
    return state


def load(path: str | os.PathLike[str], template: State) -> State:
    """Read any file that `save` wrote, without reporting a resume."""
    return _read_safetensors(path, template)[1]


def saved(step: int, path: str | os.PathLike[str], state: Any = None) -> None:
    """Report a checkpoint that the script wrote by itself, inside `checkpoint_dir`.

    An asynchronous Orbax save is reported once it is finished. With `state`, `check` can name
    what a resume loses.
    """
    fields = {"path": os.fspath(path) if _IN_BUCKET else os.path.abspath(path)}
    if state is not None:
        fields.update(_Flattened(state, skip_unknown=True).evidence())
    if _IN_BUCKET:
        # There it is the launcher that waits for the save to finish.
        _report_checkpoint(step, fields)
        return
    _loop.just_saved = True
    _events.announce_backend()
    _events.flush()
    _unfinished_saves.append({"event": "checkpoint", "step": int(step), **fields})
    _report_finished_saves()
    if _unfinished_saves:
        threading.Thread(target=_await_save, args=(int(step),), daemon=True).start()


def restored(step: int, state: Any = None) -> None:
    """Report that the script restored `step` by itself; `steps` goes on from there."""
    _report_restored(step, state, {})


def _report_restored(step: int, state: Any, fields: dict[str, Any]) -> None:
    _loop.restored_step = int(step)
    if state is not None:
        leaves = _Flattened(state, skip_unknown=True).evidence().get("leaves")
        if leaves is not None:
            fields = {
                "state_hash": value_digest(sorted(leaves.items())),
                "leaves": leaves,
                **fields,
            }
    emit("restored", step=int(step), **fields)


def _report_checkpoint(step: int, fields: dict[str, Any]) -> None:
    _loop.just_saved = True
    _events.announce_backend()
    emit("checkpoint", step=int(step), **fields)


_unfinished_saves: list[dict[str, Any]] = []
_saves_lock = threading.Lock()


def _report_finished_saves() -> None:
    with _saves_lock:
        # Newest first: an older save cannot vanish between the look at it and its successor.
        finished = [event for event in _unfinished_saves[::-1] if _is_finished(Path(event["path"]))]
        for event in reversed(finished):
            _events.write(event)
        # What is older than a finished save, yet missing, was pruned or given up.
        if finished:
            del _unfinished_saves[: _unfinished_saves.index(finished[0]) + 1]


def _await_save(step: int) -> None:
    while any(event["step"] == step for event in _unfinished_saves[:]):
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
    _events.flush()
    _report_finished_saves()
    for event in _unfinished_saves:
        print(f"tpu_run: the checkpoint {event['path']} was never finished", file=sys.stderr)


def trainer_callback() -> Any:
    """A callback for the Hugging Face Trainer: steps, checkpoints, and a save when stopped."""
    base: Any = importlib.import_module("transformers").TrainerCallback
    return type("TpuRunCallback", (_TrainerEvents, base), {})()


class _TrainerEvents:
    def __init__(self) -> None:
        self._term = contextlib.ExitStack()
        # The Trainer logs a step's loss after the step has ended, so its report waits for that.
        self._step: int | None = None
        self._metrics: dict[str, float] = {}

    def on_train_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        _loop.target = state.max_steps
        _events.announce_backend()
        self._term.enter_context(_catching_term())
        if state.global_step > 0:
            restored(state.global_step, self._training_state(parts))

    def on_step_begin(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._report_step()

    def on_step_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._step, self._metrics = state.global_step, {}
        control.should_save |= should_save(state.global_step)
        control.should_training_stop |= _loop.stop_granted

    def on_log(self, args: Any, state: Any, control: Any, logs: Any, **parts: Any) -> None:
        if "train_runtime" not in logs:
            self._metrics.update({k: v for k, v in logs.items() if isinstance(v, (int, float))})

    def on_save(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._report_step()
        path = Path(args.output_dir, f"checkpoint-{state.global_step}")
        saved(state.global_step, path, self._training_state(parts))

    def on_train_end(self, args: Any, state: Any, control: Any, **parts: Any) -> None:
        self._report_step()
        self._term.close()
        if state.global_step >= state.max_steps:
            emit("completed", step=state.global_step)

    def _report_step(self) -> None:
        if self._step is not None:
            log(self._step, **self._metrics)
            self._step = None

    @staticmethod
    def _training_state(parts: dict[str, Any]) -> dict[str, Any]:
        return {name: parts[name] for name in ("model", "optimizer", "lr_scheduler")}


# Events


class _Events:
    """The line to the launcher. Outside the launcher, events go nowhere."""

    _encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode

    def __init__(self) -> None:
        rank = os.environ.get("LOCAL_RANK") or os.environ.get("PJRT_LOCAL_PROCESS_RANK") or "0"
        # Of the processes that torchrun starts on a machine, the first speaks for all.
        self._path = os.environ.get("TPU_RUN_EVENTS") if int(rank) <= 0 else None
        self._descriptor: int | None = None
        self._lock = threading.Lock()
        self._announced = False
        self._waiting: list[dict[str, Any]] = []
        self._logged = 0
        self._last_flush = 0.0
        self._donated: set[str] = set()
        os.register_at_fork(after_in_child=self._waiting.clear)

    def write(self, *events: dict[str, Any]) -> None:
        if self._path is None:
            return
        # Whole lines, as many as a pipe takes at once, so that other writers' never fall inside.
        chunks = [""]
        for event in events:
            line = self._encode(event) + "\n"
            if len(chunks[-1]) + len(line) > select.PIPE_BUF:
                chunks.append("")
            chunks[-1] += line
        with self._lock:
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            for data in map(str.encode, chunks):
                while data:  # A signal can cut a long write short.
                    data = data[os.write(self._descriptor, data) :]

    def announce_backend(self, *, wait_for_framework: bool = False) -> None:
        if self._announced:
            return
        found = _framework_devices()
        if found is None and wait_for_framework:
            return
        self._announced = True
        # With a runtime that we cannot ask, the launcher goes by the device files instead.
        if found is None and not {"tensorflow", "torch_tpu", "cupy"} & sys.modules.keys():
            found = ("cpu", 1)
        if found is not None:
            fields = {"backend": found[0], "device_count": found[1]}
            self.write({"event": "started", **fields, "process_count": _process_count()})

    def progress(self, step: int, metrics: dict[str, Any]) -> None:
        if not self._announced:
            self.announce_backend()
        if self._path is None:
            return
        for name, value in metrics.items():
            if type(value) not in _SCALARS:
                read_now = _CHECKING or name in self._donated
                metrics[name] = _plain(value) if read_now else _snapshot(value)
        metrics.pop("step", None)
        event = {"event": "progress", "step": step, **metrics}
        self._logged += 1
        quiet_for = time.monotonic() - self._last_flush
        # A long run of quick steps is reported in batches, which cost it a fraction.
        if self._logged > _UNBATCHED_STEPS and quiet_for < _BATCH_SECONDS and not _CHECKING:
            self._waiting.append(event)
            return
        # In JAX and XLA, waiting for earlier steps leaves the device this step to get on with.
        self.flush()
        self._waiting.append(event)
        if all(map(_is_ready, metrics.values())):
            self.flush()

    def flush(self) -> None:
        if self._waiting:
            events = self._waiting[:]
            self._waiting.clear()
            self.write(*map(self._with_numbers, events))
            self._last_flush = time.monotonic()

    def _with_numbers(self, event: dict[str, Any]) -> dict[str, Any]:
        for name in [name for name, value in event.items() if type(value) not in _SCALARS]:
            if _is_jax_array(event[name]) and event[name].is_deleted():
                warnings.warn(
                    f"some values of {name} were donated before they could be read; "
                    f"log float({name}) to keep them all",
                    stacklevel=1,
                )
                self._donated.add(name)
                del event[name]
            else:
                event[name] = _plain(event[name])
        return event


_SCALARS = frozenset({bool, int, float, str, type(None)})
_events = _Events()


def _plain(value: Any) -> Any:
    if type(value) in _SCALARS:
        return value
    if _is_jax_array(value):
        value = sys.modules["numpy"].asarray(value)  # Several times quicker than JAX's own `item`.
    return value.item() if hasattr(value, "item") else float(value)


def _snapshot(value: Any) -> Any:
    """The number in `value`, or, if it is on a device, something to read it from later."""
    if _is_jax_array(value):
        return value
    if _is_tensor(value) and value.device.type != "cpu":
        return value.detach().clone()  # The script may go on to change it in place.
    return _plain(value)


def _is_ready(value: Any) -> bool:
    return type(value) in _SCALARS or (_is_jax_array(value) and bool(value.is_ready()))


# The frameworks in use. Asking one that the job has not started would start it.


def _running_jax() -> Any:
    bridge = sys.modules.get("jax._src.xla_bridge")
    return sys.modules["jax"] if bridge and bridge.backends_are_initialized() else None


def _running_torch_xla() -> Any:
    torch_xla = sys.modules.get("torch_xla")
    return torch_xla if torch_xla and torch_xla._XLAC._xla_runtime_is_initialized() else None


def _running_cuda() -> Any:
    torch = sys.modules.get("torch")
    used = torch and torch.cuda.is_initialized() and torch.cuda.max_memory_allocated() > 0
    return torch.cuda if torch and used else None


def _framework_devices() -> tuple[str, int] | None:
    found = []
    if jax := _running_jax():
        found.append((jax.default_backend(), jax.device_count()))
    if torch_xla := _running_torch_xla():
        backend = torch_xla.runtime.device_type().lower().replace("cuda", "gpu")
        found.append((backend, torch_xla.runtime.global_runtime_device_count()))
    if cuda := _running_cuda():
        found.append(("gpu", cuda.device_count()))
    # An accelerator wins: a torch job may well prepare its data with JAX on the CPU.
    return min(found, key=lambda entry: entry[0] == "cpu", default=None)


def _torch_process_count() -> int:
    if torch_xla := _running_torch_xla():
        return int(torch_xla.runtime.process_count())
    group = sys.modules.get("torch.distributed")
    return (
        int(group.get_world_size())
        if group and group.is_available() and group.is_initialized()
        else 1
    )


def _process_count() -> int:
    jax = _running_jax()
    return max(int(jax.process_count()) if jax else 1, _torch_process_count())


def _is_instance(value: Any, module: str, name: str) -> bool:
    imported = sys.modules.get(module)
    return imported is not None and isinstance(value, getattr(imported, name))


def _is_jax_array(value: Any) -> bool:
    return _is_instance(value, "jax", "Array")


def _is_tensor(value: Any) -> bool:
    return _is_instance(value, "torch", "Tensor")


# Random generators


def _generator_state(value: Any) -> Any:
    """The state of a random generator as JSON values, or None for anything else."""
    if _is_instance(value, "random", "Random") and not _is_instance(
        value, "random", "SystemRandom"
    ):
        return _as_lists(value.getstate())
    if _is_instance(value, "numpy.random", "Generator"):
        return _as_lists(value.bit_generator.state)
    if _is_instance(value, "numpy.random", "RandomState"):
        return _as_lists(value.get_state(legacy=False))
    if _is_instance(value, "torch", "Generator"):
        return bytes(value.get_state().tolist()).hex()
    return None


def _set_generator_state(generator: Any, state: Any) -> None:
    if _is_instance(generator, "random", "Random"):
        generator.setstate((state[0], tuple(state[1]), state[2]))
    elif _is_instance(generator, "numpy.random", "Generator"):
        generator.bit_generator.state = state
    elif _is_instance(generator, "numpy.random", "RandomState"):
        generator.set_state(state)
    else:
        torch = sys.modules["torch"]
        generator.set_state(torch.frombuffer(bytearray.fromhex(state), dtype=torch.uint8))


def _as_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_lists(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [list(item) if isinstance(item, tuple) else item for item in value]
    return value.tolist() if hasattr(value, "tolist") else value


def _global_generators() -> dict[str, Any]:
    found = {}
    if "random" in sys.modules:
        found["random"] = sys.modules["random"]._inst
    if "numpy.random" in sys.modules:
        found["numpy.random"] = sys.modules["numpy.random"].mtrand._rand
    if "torch" in sys.modules:
        found["torch"] = sys.modules["torch"].default_generator
    if cuda := _running_cuda():
        found.update({f"cuda:{i}": each for i, each in enumerate(cuda.default_generators)})
    return found


def _global_generator_states() -> dict[str, Any]:
    states = {name: _generator_state(each) for name, each in _global_generators().items()}
    if _running_torch_xla():
        states["xla"] = importlib.import_module("torch_xla.core.xla_model").get_rng_state()
    return states


def _set_global_generators(states: dict[str, Any]) -> None:
    # The saved run may have imported these only inside its loop.
    for module in states.keys() & {"random", "numpy.random"}:
        importlib.import_module(module)
    for name, generator in _global_generators().items():
        if name in states:
            _set_generator_state(generator, states[name])
    if "xla" in states and _running_torch_xla():
        importlib.import_module("torch_xla.core.xla_model").set_rng_state(states["xla"])


# Leaves and their digests. The checkpoint reader shares the public names in this part.

SAFETENSORS_DTYPES = {
    "bool": "BOOL",
    "uint8": "U8",
    "uint16": "U16",
    "uint32": "U32",
    "uint64": "U64",
    "int8": "I8",
    "int16": "I16",
    "int32": "I32",
    "int64": "I64",
    "float8_e4m3fn": "F8_E4M3",
    "float8_e5m2": "F8_E5M2",
    "float16": "F16",
    "bfloat16": "BF16",
    "float32": "F32",
    "float64": "F64",
}


def value_digest(value: Any) -> str:
    """The digest of JSON values, and of an array without dimensions, taken as its number.

    Frameworks turn the number 0 into an array and back, which is no change of state.
    """
    return hashlib.sha256(repr(value).encode()).hexdigest()


def array_digest(dtype: str, shape: tuple[int, ...], data: Any) -> str:
    digest = hashlib.sha256(f"{dtype}{list(shape)}".encode())
    digest.update(data)
    return digest.hexdigest()


def is_number_list(value: Any) -> bool:
    """Such a list is one leaf, however long."""
    return type(value) in (list, tuple) and {int, float}.issuperset(map(type, value))


def child_name(parent: str, key: Any) -> str:
    return f"{parent}.{key}" if parent else str(key)


class _Array:
    """An array of any framework, left on its device until its bytes are asked for."""

    def __init__(self, source: Any, library: str) -> None:
        self.description: dict[str, Any] = {"library": library}
        if library == "jax":
            jax = sys.modules["jax"]
            if jax.dtypes.issubdtype(source.dtype, jax.dtypes.prng_key):
                # In older versions, the public `key_impl` gives no name that JAX takes back.
                self.description["key_impl"] = source.dtype._impl.name
                source = jax.random.key_data(source)
            self.description["weak"] = bool(source.weak_type)
        self.source = source
        self.library = library
        self.dtype = (
            str(source.dtype).removeprefix("torch.") if library == "torch" else source.dtype.name
        )
        self.shape = tuple(source.shape)
        self.item_size: int = source.element_size() if library == "torch" else source.dtype.itemsize
        self.size = self.item_size * int(source.numel() if library == "torch" else source.size)
        self.description.update(dtype=self.dtype, shape=self.shape)

    @staticmethod
    def of(value: Any) -> _Array | None:
        if _is_jax_array(value):
            return _Array(value, "jax")
        if _is_tensor(value):
            dense = value.layout == sys.modules["torch"].strided and not value.is_quantized
            # A DTensor or another wrapper has no bytes of its own to read.
            wrapper = hasattr(value, "__tensor_flatten__")
            return _Array(value, "torch") if dense and not wrapper else None
        for class_name, library in (("ndarray", "numpy"), ("generic", "numpy_scalar")):
            if _is_instance(value, "numpy", class_name):
                numeric = value.dtype.kind in "biufcV" and value.dtype.names is None
                masked = _is_instance(value, "numpy.ma", "MaskedArray")
                return _Array(value, library) if numeric and not masked else None
        return None

    def on_host(self) -> Any:
        if self.library == "torch":
            return self.source.detach().cpu().resolve_conj().resolve_neg().contiguous()
        source = self.source
        if self.library == "jax" and not source.is_fully_addressable:
            multihost = importlib.import_module("jax.experimental.multihost_utils")
            source = multihost.process_allgather(source, tiled=True)
        return sys.modules["numpy"].asarray(source, source.dtype.newbyteorder("="), order="C")

    def data(self) -> Any:
        """The bytes in C order, without a copy where they already are on the host."""
        host = self.on_host()
        if self.library != "torch":
            return host.reshape(-1).view("uint8")
        # Not through NumPy, which torch does not require and which has no bfloat16.
        view: Any = (ctypes.c_char * self.size).from_address(host.data_ptr())
        view.owner = host
        return view

    def digest(self) -> str:
        if self.shape == ():
            return value_digest(self.on_host().item())
        return array_digest(self.dtype, self.shape, self.data())

    def sharded_devices(self) -> int:
        sharded = self.library == "jax" and not self.source.sharding.is_fully_replicated
        return len(self.source.sharding.device_set) if sharded else 1


# Trees


class _Branch(NamedTuple):
    """One level of a container: its children, and how to make a like one from new children."""

    kind: str
    children: list[tuple[Any, Any]]
    rebuild: Callable[[list[tuple[Any, Any]]], Any]


# Containers that can be restored without a template, such as those in a fresh optimiser.
_PLAIN_CONTAINERS: dict[str, Any] = {
    "dict": dict,
    "OrderedDict": collections.OrderedDict,
    "Counter": collections.Counter,
    "list": list,
    "tuple": tuple,
    "set": set,
    "deque": collections.deque,
}


def _branch(node: Any) -> _Branch | None:
    kind = type(node).__name__
    if isinstance(node, dict):
        plain = kind if kind in _PLAIN_CONTAINERS else "dict"
        return _Branch(plain, list(node.items()), lambda items: _refill(node, items))
    if type(node) in (list, tuple, set):
        members = sorted(node, key=repr) if type(node) is set else node
        return _Branch(kind, list(enumerate(members)), lambda items: type(node)(_values(items)))
    if isinstance(node, collections.deque):
        return _Branch(
            "deque",
            list(enumerate(node)),
            lambda items: collections.deque(_values(items), node.maxlen),
        )
    if isinstance(node, tuple):
        fields = getattr(node, "_fields", None)
        make = getattr(node, "_make", type(node))
        children = list(zip(fields or range(len(node)), node))
        return _Branch("object", children, lambda items: make(_values(items)))
    if branch := _pytree_branch(node):
        return branch
    if hasattr(type(node), "__dataclass_fields__"):
        fields = importlib.import_module("dataclasses").fields(node)
        return _attribute_branch(node, [field.name for field in fields])
    if isinstance(node, types.SimpleNamespace) or _is_instance(node, "argparse", "Namespace"):
        return _attribute_branch(node, list(vars(node)))
    return None


def _pytree_branch(node: Any) -> _Branch | None:
    jax = sys.modules.get("jax")
    if jax is None or node is None:
        return None
    pairs, tree = jax.tree_util.tree_flatten_with_path(node, lambda child: child is not node)
    if pairs and not pairs[0][0]:
        return None
    children = [(_key_name(path[0]), child) for path, child in pairs]
    return _Branch("object", children, lambda items: tree.unflatten(_values(items)))


def _key_name(key: Any) -> str:
    """Each of JAX's kinds of key keeps its value under another name."""
    return str(next((getattr(key, at) for at in ("key", "name", "idx") if hasattr(key, at)), key))


def _attribute_branch(node: Any, names: list[str]) -> _Branch:
    def rebuild(items: list[tuple[Any, Any]]) -> Any:
        rebuilt = copy.copy(node)
        for name, value in items:
            object.__setattr__(rebuilt, name, value)  # Frozen dataclasses too.
        return rebuilt

    return _Branch("object", [(name, getattr(node, name)) for name in names], rebuild)


def _refill(template: dict[Any, Any], items: list[tuple[Any, Any]]) -> dict[Any, Any]:
    # A copy keeps the class, and the layer versions that torch hangs on a state dict.
    rebuilt = copy.copy(template)
    rebuilt.clear()
    for key, value in items:
        rebuilt[key] = value
    return rebuilt


def _values(items: list[tuple[Any, Any]]) -> list[Any]:
    return [value for _, value in items]


def _has_state_dict(node: Any) -> bool:
    return hasattr(type(node), "state_dict") and hasattr(type(node), "load_state_dict")


class _Flattened:
    """A state as named leaves, and as a JSON `structure` that says how they fit together."""

    def __init__(self, state: Any, name: str = "", *, skip_unknown: bool = False) -> None:
        self.leaves: dict[str, Any] = {}
        self.arrays: dict[str, _Array] = {}
        self._skip_unknown = skip_unknown
        self.structure = self._visit(state, name)

    def digests(self) -> dict[str, str]:
        return {
            name: leaf.digest() if name in self.arrays else value_digest(leaf)
            for name, leaf in self.leaves.items()
        }

    def evidence(self) -> dict[str, Any]:
        """The optional fields of a `checkpoint` event."""
        fields: dict[str, Any] = {}
        size = sum(array.size for array in self.arrays.values())
        if _CHECKING or (size <= _SMALL_STATE_BYTES and len(self.leaves) <= 4096):
            fields["leaves"] = self.digests()
        if self.arrays:
            fields["sharded_devices"] = max(each.sharded_devices() for each in self.arrays.values())
        return fields

    def _visit(self, node: Any, name: str) -> dict[str, Any]:
        if type(node) in _SCALARS:
            return self._value("value", name, node)
        if is_number_list(node):
            return self._value("tuple_value" if type(node) is tuple else "value", name, list(node))
        if type(node) is bytes:
            return self._value("bytes", name, node.hex())
        if type(node) is not dict:
            if array := _Array.of(node):
                name = self._add(name, array)
                self.arrays[name] = array
                return {"kind": "array", "name": name, **array.description}
            if (state := _generator_state(node)) is not None:
                return self._value("generator", name, state)
            if _has_state_dict(node):
                return {"kind": "state_dict", "state": self._visit(node.state_dict(), name)}
        if branch := self._open(node):
            items = [
                [self._key(key, name), self._visit(child, child_name(name, key))]
                for key, child in branch.children
            ]
            return {"kind": branch.kind, "items": items}
        if self._skip_unknown:
            return {}
        raise TypeError(
            f"cannot save {name or 'the state'}, a {type(node).__name__}: leave it out of the "
            "state, or give its class a state_dict and a load_state_dict"
        )

    def _open(self, node: Any) -> _Branch | None:
        return _branch(node)

    def _key(self, key: Any, name: str) -> Any:
        if type(key) in _SCALARS or self._skip_unknown:
            return key
        if type(key) is tuple and _SCALARS.issuperset(map(type, key)):
            return list(key)
        raise TypeError(f"cannot save {name or 'the state'}: its key {key!r} is not a plain value")

    def _value(self, kind: str, name: str, value: Any) -> dict[str, Any]:
        return {"kind": kind, "name": self._add(name, value), "value": value}

    def _add(self, name: str, leaf: Any) -> str:
        name = name or "state"
        while name in self.leaves or name == "__metadata__":  # {"a.b": 1, "a": {"b": 2}}
            name += "~"
        self.leaves[name] = leaf
        return name


class _Rebuilder:
    """Turns a saved structure back into objects, guided by a template."""

    def __init__(self, read: Callable[[str], bytearray], *, strict: bool) -> None:
        self._read = read
        # Not strict inside a state dict, which its owner's `load_state_dict` will check.
        self._strict = strict

    def build(self, stored: dict[str, Any], template: Any, name: str) -> Any:
        kind = stored["kind"]
        if (kind == "state_dict") != _has_state_dict(template):
            raise _mismatch(name, "only one of them is an object with a state_dict")
        if (kind == "generator") != (_generator_state(template) is not None):
            raise _mismatch(name, "only one of them is a random generator")
        if kind == "state_dict":
            inner = _Rebuilder(self._read, strict=False)
            template.load_state_dict(inner.build(stored["state"], template.state_dict(), name))
            return template
        if kind == "generator":
            _set_generator_state(template, stored["value"])
            return template
        if kind == "array":
            return self._array(stored, template, name)
        if kind == "bytes":
            return bytes.fromhex(stored["value"])
        if kind == "tuple_value":
            return tuple(stored["value"])
        if kind == "value":
            return stored["value"]
        return self._container(stored, template, name)

    def _container(self, stored: dict[str, Any], template: Any, name: str) -> Any:
        kind = stored["kind"]
        items = {tuple(key) if type(key) is list else key: item for key, item in stored["items"]}
        branch = _branch(template)
        if branch is None and kind in _PLAIN_CONTAINERS:
            branch = _branch(_PLAIN_CONTAINERS[kind]())
        if branch is None:
            raise _mismatch(name, "the template has no object there to take the class from")
        known = dict(branch.children)
        fixed_keys = "object" in (kind, branch.kind)
        if fixed_keys or (self._strict and isinstance(template, dict)):
            for key in known.keys() - items.keys():
                raise _mismatch(child_name(name, key), "the checkpoint does not hold it")
        if fixed_keys:
            for key in items.keys() - known.keys():
                raise _mismatch(child_name(name, key), "the template does not hold it")
        return branch.rebuild(
            [
                (key, self.build(items[key], known.get(key), child_name(name, key)))
                for key in (known if fixed_keys else items)
            ]
        )

    def _array(self, stored: dict[str, Any], template: Any, name: str) -> Any:
        data = self._read(stored["name"])
        if stored["library"] == "torch":
            value = _tensor_from(data, stored)
        elif stored["library"] == "jax":
            value = _jax_array_from(data, stored, template, name)
        else:
            value = _numpy_array_from(data, stored)
        expected = tuple(getattr(template, "shape", value.shape))
        # An empty array in the template stands for one that grows.
        if self._strict and expected != tuple(value.shape) and 0 not in expected:
            raise _mismatch(name, f"it was saved with shape {tuple(value.shape)}, not {expected}")
        if stored["library"] == "numpy_scalar":
            return value[()]
        if not (_is_tensor(value) and _is_tensor(template)):
            return value
        if self._strict and template.requires_grad and template.is_leaf:
            template.detach().copy_(value)  # An optimiser holds this very tensor.
            return template
        return value.to(template.device)


def _mismatch(name: str, reason: str) -> ValueError:
    return ValueError(f"cannot restore {name or 'the state'}: {reason}")


def _tensor_from(data: bytearray, stored: dict[str, Any]) -> Any:
    torch = importlib.import_module("torch")
    dtype = getattr(torch, stored["dtype"])
    flat = torch.frombuffer(data, dtype=dtype) if data else torch.empty(0, dtype=dtype)
    return flat.reshape(stored["shape"]).clone()  # Kernels expect torch's own alignment.


def _numpy_array_from(data: bytearray, stored: dict[str, Any]) -> Any:
    numpy = importlib.import_module("numpy")
    if stored["dtype"] not in numpy.sctypeDict:
        importlib.import_module("ml_dtypes")  # Teaches NumPy bfloat16 and its kin.
    return numpy.frombuffer(data, stored["dtype"]).reshape(stored["shape"])


def _jax_array_from(data: bytearray, stored: dict[str, Any], template: Any, name: str) -> Any:
    jax = importlib.import_module("jax")
    host = _numpy_array_from(data, stored)
    if jax.dtypes.canonicalize_dtype(host.dtype) != host.dtype:
        raise _mismatch(name, f"it is {host.dtype}, which needs jax_enable_x64")
    # An array that was not pinned to a device stays free to follow sharded ones.
    sharding = getattr(template, "sharding", None) if getattr(template, "committed", True) else None
    value = host
    if "key_impl" in stored:
        value = jax.random.wrap_key_data(host, impl=stored["key_impl"])
    elif stored["weak"] and host.shape == ():
        value = host.item()  # A weak type decides the dtype of what is computed from it.
    return jax.device_put(value, sharding)


# Files


def _write_safetensors(path: Path, step: int, flat: _Flattened) -> None:
    about = {"version": 1, "step": step, "structure": flat.structure}
    about["generators"] = _global_generator_states()
    header: dict[str, Any] = {"__metadata__": {"tpu_run": json.dumps(about)}}
    # Widest elements first, so that every array is aligned for readers that map the file.
    arrays = sorted(flat.arrays.items(), key=lambda entry: -entry[1].item_size)
    offset = 0
    for name, array in arrays:
        # A dtype that safetensors lacks goes in as bytes; the structure has the true one.
        code = SAFETENSORS_DTYPES.get(array.dtype)
        header[name] = {
            "dtype": code or "U8",
            "shape": array.shape if code else [array.size],
            "data_offsets": [offset, offset + array.size],
        }
        offset += array.size
        if array.library == "jax":
            array.source.copy_to_host_async()
    encoded = json.dumps(header).encode()
    encoded += b" " * (-len(encoded) % 8)

    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as file:
            file.write(struct.pack("<Q", len(encoded)) + encoded)
            for _, array in arrays:
                file.write(array.data())
        draft.replace(path)  # The launcher syncs it, off the training path.
    finally:
        draft.unlink(missing_ok=True)


def read_safetensors_header(file: BinaryIO) -> tuple[dict[str, Any], int]:
    """The header, and the position that its offsets count from."""
    length = int.from_bytes(file.read(8), "little")
    if not 0 < length <= os.fstat(file.fileno()).st_size - 8:
        raise ValueError(f"{file.name} is not a safetensors file, or is cut short")
    return json.loads(file.read(length)), 8 + length


def _read_safetensors(
    path: str | os.PathLike[str], template: State
) -> tuple[int, State, dict[str, Any]]:
    foreign = ValueError(
        f"{path} was not written by tpu_run.save: load it yourself, then call tpu_run.restored"
    )
    if not os.fspath(path).endswith(".safetensors"):
        raise foreign
    with open(path, "rb") as file:
        header, start = read_safetensors_header(file)
        if "tpu_run" not in header.get("__metadata__", {}):
            raise foreign
        about = json.loads(header["__metadata__"]["tpu_run"])
        if about["version"] != 1:
            raise ValueError(f"{path} has format version {about['version']}: upgrade tpu-run")

        def read(name: str) -> bytearray:
            begin, end = header[name]["data_offsets"]
            data = bytearray(end - begin)
            file.seek(start + begin)
            if file.readinto(data) != len(data):
                raise ValueError(f"{path} is cut short, inside {name}")
            return data

        state = _Rebuilder(read, strict=True).build(about["structure"], template, "")
    return about["step"], state, about["generators"]


def _require_json(value: Any, name: str) -> None:
    """Refuse whatever would not come back from `checkpoint.json` as it went in."""
    if type(value) is dict and all(type(key) is str for key in value):
        for key, item in value.items():
            _require_json(item, f"{name}.{key}")
    elif type(value) is list:
        for item in value:
            _require_json(item, name)
    elif type(value) not in _SCALARS:
        raise TypeError(
            f"{name} holds a {type(value).__name__} that JSON would change: inline state takes "
            "numbers, strings, lists and dicts with string keys; tpu_run.save takes the rest"
        )
    elif type(value) is int and not -(2**63) <= value < 2**64:
        raise ValueError(f"{name} holds an integer beyond 64 bits: use tpu_run.save")


def _read_inline(path: str, template: State) -> tuple[int, State]:
    document = json.loads(Path(path).read_bytes())
    names = cast("dict[str, Any]", template).keys()
    # The built-in worker's state is at the top level, among the launcher's own keys.
    stored = document.get("state", {name: document[name] for name in names & document.keys()})
    for name in names - stored.keys():
        raise _mismatch(name, "the checkpoint does not hold it")
    return document["step"], _from_strict_json(stored, template)


def _from_strict_json(stored: Any, template: Any) -> Any:
    """`checkpoint.json` sorts its keys, and spells the numbers that JSON lacks as strings."""
    if isinstance(stored, dict):
        known = template if isinstance(template, dict) else {}
        keys = [key for key in {**known, **stored} if key in stored]
        return {key: _from_strict_json(stored[key], known.get(key)) for key in keys}
    if isinstance(stored, list):
        example = template[0] if isinstance(template, list) and template else None
        return [_from_strict_json(item, example) for item in stored]
    if stored in ("NaN", "Infinity", "-Infinity") and not isinstance(template, str):
        return float(stored)
    return stored


# The script's variables, from which `check` learns what was never saved at all


class _Variable(_Flattened):
    """A variable of the script. Too large or too deep a one raises OverflowError."""

    def __init__(self, value: Any, name: str, script: str | None) -> None:
        self._script = script
        self._nodes_left = 5000
        super().__init__(value, name, skip_unknown=True)

    def _visit(self, node: Any, name: str) -> dict[str, Any]:
        self._nodes_left -= 1
        if self._nodes_left < 0 or name.count(".") > 20:
            raise OverflowError(name)
        # Text is mostly paths, which differ between any two runs.
        if node is None or isinstance(node, (str, type, types.ModuleType)):
            return {}
        if type(node) in (list, tuple) and len(node) > 1 << 20:
            return {}
        return super()._visit(node, name)

    def _open(self, node: Any) -> _Branch | None:
        branch = _branch(node)
        if branch is None and type(node).__module__ == self._script:
            return _attribute_branch(node, list(vars(node)))
        return branch


def _variable_digests(frame: types.FrameType) -> dict[str, str]:
    digests: dict[str, str] = {}
    bytes_left = 256 << 20
    deadline = time.monotonic() + 5
    for name, value in sorted(frame.f_locals.items()):
        if time.monotonic() > deadline or len(digests) > 10_000:
            break
        if name.startswith("__"):
            continue
        # A variable that cannot be read, such as a donated array, is only a missing clue.
        with contextlib.suppress(Exception):
            variable = _Variable(value, name, frame.f_globals.get("__name__"))
            arrays = variable.arrays.values()
            size = sum(array.size for array in arrays)
            local = all(getattr(array.source, "is_fully_addressable", True) for array in arrays)
            if local and size <= bytes_left // 2:
                bytes_left -= size
                digests.update(variable.digests())
    return digests
