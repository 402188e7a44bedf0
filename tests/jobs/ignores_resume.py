"""Fault: the job saves, but never looks for a checkpoint."""

import jax_events
import jax_model

jax_events.report_start()
jax_events.train(jax_model.initial_state(), first_step=1)
