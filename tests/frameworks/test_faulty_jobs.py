"""check, on real JAX and torch scripts with one recovery fault each, and on sound ones."""

import json
import shutil
import subprocess

import pytest

import catalog
from harness import require


def check(cli, job, *flags, code):
    require(job.python.exists(), f"the {job.environment} environment")
    shutil.copytree(catalog.FOLDER, cli.folder, dirs_exist_ok=True)
    cli.write("tpu-run.json", json.dumps(job.config()))
    # torch would otherwise load torch_xla, which these jobs do not use.
    env = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
    return cli("check", "--json", *flags, env=env, code=code).json


@pytest.mark.parametrize("job", catalog.as_params(catalog.FAULTY))
def test_check_fails_and_names_the_cause(cli, job):
    result = check(cli, job, code=1)
    print(result["message"], result["not_restored"], result["consequences"], sep="\n")
    assert result["reason"] == job.reason
    if job.cause:
        assert any(name.startswith(job.cause) for name in result["not_restored"])
        assert job.cause.split(".")[0] in result["message"]
    if job.says:
        assert job.says in result["message"]
    if job.reason == "state_differs" and job.cause != "params":
        assert not [name for name in result["not_restored"] if name.startswith("params")]


@pytest.mark.parametrize("job", catalog.as_params(catalog.SOUND))
def test_a_sound_job_passes(cli, job):
    assert check(cli, job, code=0)["passed"]


def test_an_unrepeatable_job_is_called_that_and_can_pass_with_a_tolerance(cli):
    job = catalog.UNREPEATABLE
    assert check(cli, job, code=1)["reason"] == "not_deterministic"
    assert "only within the tolerance" in str(check(cli, job, *job.passes_with, code=0)["notes"])


@pytest.mark.heavy
def test_no_false_alarm_in_a_hundred_checks_under_load(cli):
    rounds = {job.name: 4 for job in catalog.SOUND} | {"sound_instant": 80}
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as load:
        try:
            for name, count in rounds.items():
                for _ in range(count):
                    check(cli, catalog.BY_NAME[name], code=0)
        finally:
            load.kill()
    assert sum(rounds.values()) == 100


def test_a_start_time_and_saved_arguments_are_not_blamed(cli):
    cli.write(
        "train.py",
        """import time, tpu_run
t0, rate, losses = time.time(), 1.0, []
state = tpu_run.restore({"w": 0.0, "out": str(tpu_run.checkpoint_dir)})
for step in tpu_run.steps():
    rate *= 0.9
    state["w"] += rate
    losses.append(state["w"])
    tpu_run.log(step, loss=state["w"])
    if tpu_run.should_save(step):
        tpu_run.save(step, state | {"out": str(tpu_run.checkpoint_dir)})
""",
    )
    result = cli("check", "--json", "--steps", 12, "--", "python3", "train.py", code=1).json
    assert (result["not_restored"], result["differing"]) == (["rate"], ["w"])
