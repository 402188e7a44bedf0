"""Fault: a resume adds one to a step number that already meant "the next step"."""

import jax_events
import jax_model
import raw_events

jax_events.report_start()
state = jax_events.restore(jax_model.initial_state())
next_step = raw_events.RESUME_STEP + 1
jax_events.train(state, first_step=next_step + 1 if raw_events.RESUME_FROM else 1)
