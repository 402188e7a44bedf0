"""Sound: Orbax saves in the background, in files whose names and times never repeat."""

import orbax.checkpoint as ocp

import jax_model
import plain_script

flags = plain_script.parse_flags()
state = jax_model.initial_state()
with ocp.CheckpointManager(flags.out) as manager:
    done = manager.latest_step() or 0
    if done:
        state = manager.restore(done, args=ocp.args.StandardRestore(state))

    for step in range(done + 1, flags.steps + 1):
        state, loss = jax_model.update(state)
        plain_script.print_step(step, loss)
        if plain_script.save_is_due(step, flags):
            manager.save(step, args=ocp.args.StandardSave(state))
