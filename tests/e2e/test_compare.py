"""Two runs side by side."""

import hashlib
import json

from harness import read_events, read_json


def test_different_runs_say_where_and_why(cli):
    cli.launch(run="a")
    cli.launch("--set", "params.momentum=0.5", run="b", env={"XLA_FLAGS": "x"})
    result = cli("compare", "a", "b", "--json", code=1).json
    assert (result["differing"], result["first_step"]) == (["params", "velocity"], 2)
    assert result["config_changes"] == ["params.momentum (0.8 to 0.5)"]
    assert result["environment_changes"] == ["variables.XLA_FLAGS (unset to x)"]
    assert result["a"]["held_out_mse"] < result["b"]["held_out_mse"]
    assert "they part at step 2" in cli("compare", "a", "b", code=1).out
    cli("compare", "a", "b", "--atol", 10)


def test_integers_and_steps_get_no_tolerance(cli):
    cli.launch(run="a")
    cli.launch("--set", "params.seed=4", run="b")
    cli.launch("--steps", 9, run="c")
    assert cli("compare", "a", "b", "--atol", 1e12, "--json", code=1).json["differing"] == ["key"]
    assert "step" in cli("compare", "a", "c", "--atol", 1e12, "--json", code=1).json["differing"]
    cli.refused("compare", "a", "b", "--rtol", "nan", saying="--rtol must be")


def test_no_state_or_a_damaged_one_is_never_equal(cli):
    cli.launch("--", "true", run="bare")
    assert "no checkpoint" in cli("compare", "bare", "bare", code=1).out
    cli.launch()
    cli.write("run/events.jsonl", "")
    assert "damaged" in cli("compare", "run", "run", code=1).err


def test_the_later_attempt_wins_a_replayed_step(cli):
    steady = "for s in $(seq $((TPU_RUN_RESUME_STEP + 1)) 3); do progress $s 0.$s; done; save 3"
    cli.launch(*cli.job(steady), run="whole")
    cli.launch(
        *cli.job(
            f'[ -n "$TPU_RUN_RESUME_FROM" ] || {{ progress 1 0.1; save 1; progress 2 99; exit 1; }}; {steady}'
        ),
        code=1,
    )
    cli.resume()
    curves = cli("compare", "run", "whole", "--json").json["curves"]
    assert (curves["common_steps"], curves["first_step"]) == (3, None)


def test_files_are_compared_by_their_contents(cli):
    script = """import sys, time, numpy, tpu_run, os
path = os.environ["TPU_RUN_CHECKPOINT_DIR"] + "/1.npz"
numpy.savez(path, w=numpy.arange(5000.0) + (numpy.arange(5000) == 4321) * float(sys.argv[1]), stamp=time.time())
print('{"event": "checkpoint", "step": 1, "path": "1.npz"}', file=open(os.environ["TPU_RUN_EVENTS"], "a"))"""
    cli.write("train.py", script)
    for run, nudge in (("a", 0), ("b", 0), ("c", 0.01)):
        cli.launch("--", "python3", "train.py", nudge, run=run)
    assert cli("compare", "a", "b", "--json").json["ignored"] == ["stamp"]
    assert cli("compare", "a", "c", "--atol", 0.001, "--json", code=1).json["differing"] == ["w"]
    cli("compare", "a", "c", "--atol", 0.1)


def write_as_the_guide_does(cli, run):
    state = {k: v for k, v in read_json(run / "checkpoint.json").items() if k != "checksum"}
    state["worker_hash"] = "0" * 64
    checksum = hashlib.sha256(
        json.dumps(state, sort_keys=True, separators=(",", ":")).encode()
    ).hexdigest()
    events = [
        {k: v for k, v in e.items() if k not in ("seq", "time", "state")} for e in read_events(run)
    ]
    files = {
        "checkpoint.json": state | {"checksum": checksum},
        "config.json": {"backend": "cpu", "steps": 8, "seed": 3, "resume": False},
        "environment.json": {"python": "3.12.0", "packages": {"libtpu": None}},
        "run.json": {"status": "completed", "returncode": 0, "wall_s": 1.5, "events": events},
        "summary.json": {"status": "completed", "last_step": 8, "checkpoint_step": 8},
    }
    for name, value in files.items():
        cli.write(f"guide/{name}", json.dumps(value))
    cli.write("guide/events.jsonl", "".join(json.dumps(event) + "\n" for event in events))


def test_a_folder_from_the_guides_launcher_is_read_but_proves_nothing(cli):
    cli.launch()
    write_as_the_guide_does(cli, cli.run_dir)
    assert cli("compare", "run", "guide", "--json").json["curves"]["common_steps"] == 8
    assert cli.status("guide")["last_step"] == 8
    assert set(cli.claims("guide", code=1).values()) == {"pending"}
    cli.refused("launch", "--resume", "--run-dir", "guide", saying="another launcher")


def test_a_leaf_named_by_a_number_does_not_read_as_a_count(cli):
    for value in (1, 2):
        job = cli.job(f"""emit '{{"event":"checkpoint","step":1,"state":{{"0":{value}}}}}'""")
        cli.launch(*job, run=f"run{value}")
    assert "they differ in `0`" in cli("compare", "run1", "run2", code=1).out
