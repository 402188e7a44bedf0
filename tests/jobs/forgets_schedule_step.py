"""Fault: the schedule's own counter is saved with Orbax, but a resume sets it back to zero."""

import orbax.checkpoint as ocp

import jax_model
import plain_script

flags = plain_script.parse_flags()
state = {**jax_model.initial_state(), "schedule_step": 0}
with ocp.StandardCheckpointer() as checkpointer:
    if flags.resume:
        state = {**checkpointer.restore(flags.resume, state), "schedule_step": 0}

    for step in range(int(state["opt_state"]["count"]) + 1, flags.steps + 1):
        state, loss = jax_model.update(state, learning_rate=0.05 * 0.9 ** state["schedule_step"])
        state["schedule_step"] += 1
        plain_script.print_step(step, loss)
        if plain_script.save_is_due(step, flags):
            checkpointer.save(flags.out / str(step), state)
            checkpointer.wait_until_finished()
