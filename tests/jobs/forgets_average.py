"""Fault: a resume starts the moving average afresh. The loss never shows it."""

import jax

import jax_events
import jax_model
import raw_events


def update(state):
    state, loss = jax_model.update(state)
    average = jax.tree.map(lambda a, p: 0.9 * a + 0.1 * p, state["average"], state["params"])
    return {**state, "average": average}, loss


state = jax_model.initial_state()
jax_events.report_start()
state = jax_events.restore(state)
state["average"] = state["params"]
jax_events.train(state, raw_events.RESUME_STEP + 1, update)
