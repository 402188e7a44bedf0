"""Fault: the key is saved and loaded, and then seeded again."""

import jax_model
import plain_script

flags = plain_script.parse_flags()
state = jax_model.initial_state()
if flags.resume:
    state = jax_model.read_npz(flags.resume, state)
state["key"] = jax_model.initial_key()

for step in range(int(state["opt_state"]["count"]) + 1, flags.steps + 1):
    state, loss = jax_model.update(state)
    plain_script.print_step(step, loss)
    if plain_script.save_is_due(step, flags):
        with plain_script.atomically(flags.out / f"step-{step}.npz") as file:
            jax_model.write_npz(file, state)
