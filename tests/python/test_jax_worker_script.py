"""The built-in JAX worker, without the launcher."""

import json
import sys

import pytest

from script_runner import OFFLINE, SOURCES, run_command

PARAMS = {"seed": 3, "learning_rate": 0.04, "momentum": 0.8, "batch_size": 8}


def run_worker(folder, python=(sys.executable,), params=PARAMS, **settings):
    command = [*python, SOURCES / "worker.py"]
    return run_command(folder, command, params=json.dumps(params), checkpoint_every=2, **settings)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return run_worker(tmp_path_factory.mktemp("whole"), steps=13)


@pytest.mark.parametrize(
    ("step", "floats", "key", "loss"),
    [
        (4, [0.47801834, 0.47640216, -3.9696724, -3.4803705], [2010313990, 928668099], 1.5120895),
        (12, [1.6472180, 1.3101586, -2.7852428, -0.7865247], [4193570390, 126664595], 0.1282117),
    ],
)
def test_it_gives_the_known_numbers(whole, step, floats, key, loss):
    state = whole.one("checkpoint", step)["state"]
    assert state.keys() == {"params", "velocity", "key"}
    assert state["params"] + state["velocity"] == pytest.approx(floats, abs=1e-5)
    assert state["key"] == key
    assert whole.one("progress", step)["loss"] == pytest.approx(loss, abs=1e-5)


def test_it_reports_its_start_its_saves_and_the_held_out_error(whole):
    assert [event["event"] for event in whole.events[:3]] == ["started", "ready", "progress"]
    assert whole.steps_of("checkpoint") == [2, 4, 6, 8, 10, 12, 13]
    w, b = whole.one("checkpoint", 13)["state"]["params"]
    error = sum((w * x + b - 2 * x - 1) ** 2 for x in (-1.5, -0.37, 0.22, 1.5)) / 4
    assert whole.one("completed", 13)["held_out_mse"] == pytest.approx(error, rel=1e-5)


def test_a_resume_ends_in_the_same_bits(whole, tmp_path):
    path = tmp_path / "checkpoint.json"
    path.write_text(json.dumps({"step": 4, "checksum": "", **whole.one("checkpoint", 4)["state"]}))
    resumed = run_worker(tmp_path, steps=13, resume_from=path)
    assert resumed.one("restored", 4)["state_hash"] == whole.one("progress", 4)["state_hash"]
    assert resumed.all("checkpoint") == whole.all("checkpoint")[2:]


def test_the_largest_seed_and_batch_then_a_stop(tmp_path):
    (tmp_path / "stop").touch()
    result = run_worker(tmp_path, params=PARAMS | {"seed": 2**32 - 1, "batch_size": 64}, steps=8)
    assert result.steps_of("checkpoint") == [1]
    assert not result.all("completed")


@pytest.mark.parametrize(
    ("python", "platform", "kind"),
    [
        ([sys.executable, "-S"], "cpu", "missing_jax"),
        ([sys.executable], "cuda", "no_backend"),
        pytest.param([*OFFLINE, sys.executable], "tpu", "no_backend", marks=pytest.mark.heavy),
    ],
)
def test_it_says_why_it_cannot_start(tmp_path, python, platform, kind):
    (event,) = run_worker(tmp_path, python, JAX_PLATFORMS=platform, expect=1).events
    assert (event["event"], event["kind"]) == ("failed", kind)
    assert "jax" in event["message"] or platform in event["message"]
    assert "\n" not in event["message"]
