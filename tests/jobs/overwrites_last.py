"""Fault: the only checkpoint is overwritten in place, so a crash during a save destroys it."""

import io
import time

import jax_events
import jax_model
import raw_events

LAST = raw_events.CHECKPOINT_DIR / "last.npz"


def save(step, state):
    content = io.BytesIO()
    jax_model.write_npz(content, {**state, "step": step})
    with LAST.open("wb", buffering=0) as file:
        file.write(content.getvalue()[:100])
        time.sleep(0.2)  # Stands for the gigabytes of a real model.
        file.write(content.getvalue()[100:])
    raw_events.emit("checkpoint", step=step, path=LAST.name)


jax_events.report_start()
state, done = jax_model.initial_state(), 0
if LAST.exists():
    state = jax_model.read_npz(LAST, {**state, "step": 0})
    done = int(state.pop("step"))
    raw_events.emit("restored", step=done)
jax_events.train(state, done + 1, save=save)
