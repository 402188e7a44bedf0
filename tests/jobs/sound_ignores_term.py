"""Sound: TERM has no effect, as after `jax.distributed.initialize()`."""

import signal

import jax_events
import jax_model
import raw_events

signal.signal(signal.SIGTERM, signal.SIG_IGN)
jax_events.report_start()
state = jax_events.restore(jax_model.initial_state())
jax_events.train(state, raw_events.RESUME_STEP + 1)
