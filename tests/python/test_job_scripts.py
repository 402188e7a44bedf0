"""The jobs and the examples are what they claim to be, shown by resuming them by hand."""

import json
import re
import shutil
import sys

import pytest

import catalog
from script_runner import (
    OFFLINE,
    ROOT,
    TORCH,
    differing,
    digests,
    read_checkpoints,
    run_command,
)


class Rehearsal:
    """A job run to step 12, and again from its checkpoint of step 4."""

    def __init__(self, folder, config, cwd):
        self.folder, self.config, self.cwd = folder, config, cwd
        self.whole = self.run("whole")
        saved = self.checkpoint(self.whole, 4)
        copy = folder / "resumed" / "checkpoints" / saved.name
        copy.parent.mkdir(parents=True)
        (shutil.copytree if saved.is_dir() else shutil.copy)(saved, copy)
        self.resumed = self.run("resumed", resume_from=copy, resume_step=4)

    def run(self, name, **settings):
        settings |= {"steps": 12, "checkpoint_every": 4, "checking": 1, "platform": "cpu"}
        settings["checkpoint_dir"] = self.folder / name / "checkpoints"
        settings["params"] = json.dumps(self.config.get("check", {}).get("params", {}))
        command = self.config["command"]
        if "resume_from" in settings:
            command = command + self.config.get("checkpoints", {}).get("resume_args", [])
        command = [word.format(**settings) for word in command]
        settings |= self.config.get("env", {})
        return run_command(self.folder / name, command, cwd=self.cwd, **settings)

    def checkpoint(self, result, step):
        for event in result.all("checkpoint"):
            if event["step"] == step and "state" in event:
                path = result.checkpoint_dir / f"inline-{step}.json"
                path.write_text(json.dumps(event))
        paths = result.checkpoint_dir.iterdir()
        (path,) = [path for path in paths if re.findall(r"\d+", path.name) == [str(step)]]
        return path

    def differing_at_the_end(self):
        paths = [self.checkpoint(result, 12) for result in (self.whole, self.resumed)]
        whole, resumed = read_checkpoints(self.folder, *paths)
        assert whole["leaves"]
        assert not whole["unread"]
        return differing(digests(whole), digests(resumed))

    def lost_by_the_resume(self):
        """What the module's events show to be wrong before any step has run."""
        saved = self.whole.one("checkpoint", 4)["leaves"]
        before, after = (run.one("variables", 4)["leaves"] for run in (self.whole, self.resumed))
        changed = [name for name in differing(before, after) if name in before and name in after]
        return differing(saved, self.resumed.one("restored")["leaves"]) + changed


def rehearse(folder, job):
    return Rehearsal(folder, job.config(), catalog.FOLDER)


@pytest.mark.parametrize(
    "job", catalog.as_params(job for job in catalog.FAULTY if job.reason == "state_differs")
)
def test_a_faulty_job_differs_and_its_cause_is_in_the_evidence(tmp_path, job):
    rehearsal = rehearse(tmp_path, job)
    names = rehearsal.differing_at_the_end()
    assert names
    if job.level == "module":
        names = rehearsal.lost_by_the_resume()
    if job.cause:
        assert any(name.startswith(job.cause) for name in names), names


@pytest.mark.parametrize("job", catalog.as_params(catalog.SOUND))
def test_a_sound_job_ends_in_the_same_state(tmp_path, job):
    rehearsal = rehearse(tmp_path, job)
    clock = ["saved_at"] if job.name == "sound_timestamps" else []
    assert rehearsal.differing_at_the_end() == clock
    if job.level == "module":
        assert rehearsal.lost_by_the_resume() == []


def test_the_unrepeatable_job_differs_with_nothing_lost(tmp_path):
    rehearsal = rehearse(tmp_path, catalog.UNREPEATABLE)
    assert rehearsal.differing_at_the_end()
    assert rehearsal.lost_by_the_resume() == []


def test_the_job_that_ignores_a_resume_starts_again(tmp_path):
    rehearsal = rehearse(tmp_path, catalog.BY_NAME["ignores_resume"])
    assert rehearsal.resumed.steps_of("progress")[0] == 1


def test_the_job_that_overwrites_its_checkpoint_fails_on_a_torn_one(tmp_path):
    command = catalog.BY_NAME["overwrites_last"].config()["command"]
    settings = {"cwd": catalog.FOLDER, "checkpoint_every": 4}
    last = run_command(tmp_path, command, steps=1, **settings).checkpoint_dir / "last.npz"
    assert run_command(tmp_path, command, steps=2, **settings).steps_of("progress") == [1, 2]
    last.write_bytes(last.read_bytes()[:100])
    assert "BadZipFile" in run_command(tmp_path, command, steps=3, expect=1, **settings).stderr


@pytest.mark.parametrize(
    ("name", "python"),
    [
        ("flax", [sys.executable]),
        pytest.param("torch", TORCH, marks=pytest.mark.heavy),
        pytest.param("huggingface", OFFLINE + TORCH, marks=pytest.mark.heavy),
        pytest.param("torch-xla", OFFLINE + TORCH, marks=pytest.mark.heavy),
    ],
)
def test_an_example_resumes_to_the_same_state(tmp_path, name, python):
    folder = ROOT / "configs" / name
    config = json.loads(re.sub(r"(?m)^\s*//.*", "", (folder / "tpu-run.json").read_text()))
    config["command"][:1] = python
    rehearsal = Rehearsal(tmp_path, config, folder)
    assert rehearsal.differing_at_the_end() == []
    if "metrics" not in config:
        assert rehearsal.lost_by_the_resume() == []
