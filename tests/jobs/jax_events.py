"""The sound parts of a JAX job that writes its own events."""

import jax

import jax_model
import raw_events
from plain_script import atomically


def report_start():
    raw_events.emit("started", backend=jax.default_backend(), device_count=jax.device_count())


def restore(state):
    if not raw_events.RESUME_FROM:
        return state
    state = jax_model.read_npz(raw_events.RESUME_FROM, state)
    raw_events.emit("restored", step=raw_events.RESUME_STEP)
    return state


def save(step, state):
    path = raw_events.CHECKPOINT_DIR / f"step-{step}.npz"
    with atomically(path) as file:
        jax_model.write_npz(file, state)
    raw_events.emit("checkpoint", step=step, path=path.name)


def train(state, first_step, update=jax_model.update, save=save):
    for step in range(first_step, raw_events.STEPS + 1):
        state, loss = update(state)
        raw_events.emit("progress", step=step, loss=loss)
        if raw_events.save_is_due(step):
            save(step, state)
    raw_events.emit("completed", step=raw_events.STEPS)
