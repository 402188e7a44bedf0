"""Fault: a resume starts at the saved step, not after it."""

import jax_events
import jax_model
import raw_events

jax_events.report_start()
state = jax_events.restore(jax_model.initial_state())
jax_events.train(state, first_step=raw_events.RESUME_STEP or 1)
