"""The module with real JAX, Flax and Optax."""

import socket
import subprocess

from script_runner import (
    assert_resumes_exactly,
    digests,
    environment,
    events_in,
    read_checkpoints,
    run,
    script_command,
)

LOOP = """
    state = tpu_run.restore(state)
    for step in tpu_run.steps():
        state, loss = update(state)
        tpu_run.log(step, loss=loss)
        if tpu_run.should_save(step):
            tpu_run.save(step, state)
"""


def test_a_train_state_with_bfloat16_and_every_kind_of_key(tmp_path):
    script = """
        import jax, jax.numpy as jnp, optax
        from flax.training.train_state import TrainState
        params = {"w": jnp.ones((2, 3), jnp.bfloat16)}
        state = {
            "train": TrainState.create(apply_fn=None, params=params, tx=optax.adamw(0.1)),
            "keys": [jax.random.key(0), jax.random.PRNGKey(1), jax.random.key(2, impl="rbg")],
            "scale": jnp.asarray(1.0),
        }
        @jax.jit
        def update(state):
            keys = [jax.random.split(key)[0] for key in state["keys"]]
            noise = sum(jax.random.normal(key, (2, 3), jnp.bfloat16) for key in keys)
            train = state["train"].apply_gradients(grads={"w": noise * state["scale"]})
            new = {"train": train, "keys": keys, "scale": state["scale"] * 0.9}
            return new, train.params["w"].sum()
    """
    whole, _ = assert_resumes_exactly(tmp_path, script, LOOP)
    event = whole.one("checkpoint", 4)
    assert {"train.step", "train.opt_state.0.mu.w", "keys.2"} <= event["leaves"].keys()
    assert event["sharded_devices"] == 1
    assert digests(read_checkpoints(tmp_path, event["path"])[0]) == event["leaves"]


def test_nnx_state_with_batch_norm_and_dropout(tmp_path):
    script = """
        import jax, optax
        from flax import nnx
        rngs = nnx.Rngs(0)
        model = nnx.Sequential(
            nnx.Linear(2, 2, rngs=rngs), nnx.BatchNorm(2, rngs=rngs), nnx.Dropout(0.5, rngs=rngs))
        graph, state = nnx.split((model, nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)))
        @jax.jit
        def update(state):
            model, optimizer = nnx.merge(graph, state)
            loss, grads = nnx.value_and_grad(lambda m: (m(jax.numpy.eye(2)) ** 2).sum())(model)
            optimizer.update(model, grads)
            return nnx.state((model, optimizer)), loss
    """
    assert_resumes_exactly(tmp_path, script, LOOP)


def test_shardings_come_from_the_template_and_are_reported(tmp_path):
    script = """
        import jax, jax.numpy as jnp, numpy as np
        mesh = jax.sharding.Mesh(np.array(jax.devices()), "x")
        sharding = jax.NamedSharding(mesh, jax.P("x"))
        state = {"w": jax.device_put(jnp.arange(8.0), sharding), "free": jnp.ones(8),
                 "keys": jax.device_put(jax.random.split(jax.random.key(0), 4), sharding)}
        def update(state):
            assert state["w"].sharding == state["keys"].sharding == sharding
            return {**state, "w": state["w"] + state["free"]}, state["w"].sum()
    """
    whole, _ = assert_resumes_exactly(tmp_path, script, LOOP, JAX_NUM_CPU_DEVICES=4)
    assert whole.one("started")["device_count"] == 4
    assert whole.one("checkpoint", 4)["sharded_devices"] == 4


def test_float64_is_never_narrowed_in_silence(tmp_path):
    script = """
        import jax
        with jax.enable_x64():
            path = tpu_run.save(1, {"w": jax.numpy.ones(2, "float64")})
        tpu_run.load(path, {"w": jax.numpy.ones(2)})
    """
    assert "cannot restore w: it is float64" in run(tmp_path, script, expect=1).stderr


def test_log_does_not_wait_for_the_device_and_keeps_the_order(tmp_path):
    script = """
        import jax, jax.numpy as jnp
        slow = jax.jit(lambda x: jax.lax.fori_loop(0, 30, lambda _, y: y @ x, x)[0, 0])
        x = jnp.eye(600)
        tpu_run.log(0, loss=slow(x))
        for step in (1, 3):
            loss = slow(x)
            tpu_run.log(step, loss=loss)
            assert not loss.is_ready()
            if step == 1:
                tpu_run.log(2, loss=0.5)
    """
    progress = run(tmp_path, script).all("progress")
    assert [(event["step"], event["loss"]) for event in progress] == [
        (0, 1),
        (1, 1),
        (2, 0.5),
        (3, 1),
    ]


def test_a_metric_that_every_step_donates_keeps_all_its_values(tmp_path):
    script = """
        import jax, jax.numpy as jnp
        def update(total, x):
            return total + jax.lax.fori_loop(0, 3, lambda _, y: y @ x, x)[0, 0]
        update, total, x = jax.jit(update, donate_argnums=0), jnp.zeros(()), jnp.eye(200)
        for step in tpu_run.steps(150):
            total = update(total, x)
            tpu_run.log(step, total=total)
    """
    result = run(tmp_path, script)
    assert [event["total"] for event in result.all("progress")] == list(range(1, 151))
    assert "donated" not in result.stderr


def test_an_orbax_save_that_the_script_does_not_wait_for_is_finished(tmp_path):
    script = """
        import jax.numpy as jnp, orbax.checkpoint as ocp
        manager = ocp.CheckpointManager(tpu_run.checkpoint_dir)
        manager.save(1, args=ocp.args.StandardSave({"w": jnp.ones(5_000_000)}))
        tpu_run.saved(1, tpu_run.checkpoint_dir / "1")
    """
    (answer,) = read_checkpoints(tmp_path, run(tmp_path, script).one("checkpoint", 1)["path"])
    assert answer["leaves"]["default:w"]["count"] == 5_000_000


def test_a_report_to_a_bucket_says_whether_orbax_is_still_writing(tmp_path):
    script = """
        import os, jax.numpy as jnp, orbax.checkpoint.experimental.v1 as ocp
        tpu_run.saved(1, "1")
        response = ocp.save_pytree_async(os.path.abspath("2"), {"w": jnp.ones(5)})
        tpu_run.saved(2, "2")
        response.result()
    """
    events = run(tmp_path, script, checkpoint_dir="gs://b/ckpt").all("checkpoint")
    assert [event["orbax_at_work"] for event in events] == [False, True]


def test_a_metric_donated_only_later_in_the_run_is_left_out_with_a_warning(tmp_path):
    script = """
        import jax, jax.numpy as jnp
        slow = jax.jit(lambda x: jax.lax.fori_loop(0, 30, lambda _, y: y @ x, x)[0, 0])
        tpu_run.log(0, scale=jnp.ones(()))
        scale = slow(jnp.eye(600))
        tpu_run.log(1, loss=0.5, scale=scale)
        scale.delete()  # What donation does to it.
    """
    result = run(tmp_path, script)
    assert result.one("progress", 1) == {"event": "progress", "step": 1, "loss": 0.5}
    assert "log float(scale)" in result.stderr


def test_a_jax_that_is_only_imported_is_not_started(tmp_path):
    script = """
        import jax
        for step in tpu_run.steps(2):
            tpu_run.log(step); tpu_run.save(step, {"a": ("b", None)})
        assert not jax._src.xla_bridge.backends_are_initialized()
    """
    run(tmp_path, script)


def test_two_processes_stop_at_one_step_and_resume_their_shards(tmp_path):
    script = """
        import os, jax, numpy as np
        jax.distributed.initialize(os.environ["COORDINATOR"], 2, int(os.environ["INDEX"]),
                                   coordinator_bind_address=os.environ["COORDINATOR"])
        sharding = jax.NamedSharding(jax.sharding.Mesh(np.array(jax.devices()), "x"), jax.P("x"))
        whole = jax.NamedSharding(sharding.mesh, jax.P())
        def start():
            keys = jax.random.split(jax.random.key(0))
            return [jax.numpy.arange(4.0), keys, jax.numpy.full(2, np.nan, "f4"), 1.0]
        state = jax.jit(start, out_shardings=[sharding, sharding, whole, whole])()
        def add(state):
            return [state[0] + 1, *state[1:]], state[0].sum()
        add = jax.jit(add)
        # The hosts read the same file, so there is no reason to send it all around.
        import jax.experimental.multihost_utils as multihost
        multihost.assert_equal = None
        def update(state):
            state, loss = add(state)
            print(flush=True)
            return state, float(loss)
    """

    def start(attempt, **settings):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            settings["COORDINATOR"] = f"127.0.0.1:{probe.getsockname()[1]}"
        return [
            subprocess.Popen(
                script_command(script, LOOP),
                env=environment(tmp_path / f"{attempt}-{index}", INDEX=index, **settings),
                stdout=subprocess.PIPE,
            )
            for index in range(2)
        ]

    def finish(jobs, attempt):
        try:
            assert [job.wait(timeout=120) for job in jobs] == [0, 0]
        finally:
            for job in jobs:
                job.kill()
                job.communicate()
        return [events_in(tmp_path / f"{attempt}-{index}") for index in range(2)]

    jobs = start("first", steps=60_000)
    while jobs[1].stdout.readline().strip():  # Each step prints an empty line.
        pass
    jobs[1].terminate()
    left, right = finish(jobs, "first")
    assert left[0] == {"event": "started", "backend": "cpu", "device_count": 2, "process_count": 2}
    saved = left[-1]
    assert (saved["event"], saved["sharded_devices"]) == ("checkpoint", 2)
    assert (right[-1]["step"], right[-1]["leaves"]) == (saved["step"], saved["leaves"])

    left, _ = finish(start("second", steps=saved["step"] + 1, resume_from=saved["path"]), "second")
    assert [e["leaves"] for e in left if e["event"] == "restored"] == [saved["leaves"]]
    assert [e["loss"] for e in left if e["event"] == "progress"] == [6 + 4 * saved["step"]]
