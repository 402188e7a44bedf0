"""Run Python scripts with the launcher's variables set, but without the launcher."""

import array
import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ROOT / "src" / "workers" / "python"
TORCH = [str(ROOT / ".tools" / "torch" / "bin" / "python")]
# For scripts that import torch_xla or ask for a TPU, which would query the cloud's metadata server.
OFFLINE = ["unshare", "-rn"]


@dataclass
class Result:
    returncode: int
    stdout: str
    stderr: str
    events: list
    checkpoint_dir: Path

    def all(self, name):
        return [event for event in self.events if event["event"] == name]

    def one(self, name, step=None):
        (event,) = [event for event in self.all(name) if step in (None, event.get("step"))]
        return event

    def steps_of(self, name):
        return [event["step"] for event in self.all(name)]


def environment(folder, **settings):
    """`settings` in lower case are TPU_RUN_ variables; those in upper case are set as they are."""
    (folder / "checkpoints").mkdir(parents=True, exist_ok=True)
    settings = {
        "events": folder / "events.jsonl",
        "checkpoint_dir": folder / "checkpoints",
        "stop_file": folder / "stop",
        "resume_step": 0,
        "PYTHONPATH": SOURCES,
        "JAX_PLATFORMS": "cpu",
        "PJRT_DEVICE": "CPU",
        # Shared by a test's runs, which would otherwise spend most of their time compiling.
        "JAX_COMPILATION_CACHE_DIR": folder.parent / "compile-cache",
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": 0,
        **settings,
    }
    return os.environ | {
        name if name.isupper() else f"TPU_RUN_{name.upper()}": str(value)
        for name, value in settings.items()
        if value is not None
    }


def run_command(folder, command, *, cwd=None, expect=0, **settings):
    variables = environment(folder, **settings)
    done = subprocess.run(
        command, cwd=cwd or folder, env=variables, capture_output=True, text=True, timeout=300
    )
    assert expect is None or done.returncode == expect, done.stderr
    return Result(
        done.returncode, done.stdout, done.stderr, events_in(folder), folder / "checkpoints"
    )


def events_in(folder):
    path = folder / "events.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def script_command(*parts, python=(sys.executable,)):
    return [*python, "-c", "import tpu_run\n" + "\n".join(map(textwrap.dedent, parts))]


def run(folder, *parts, python=(sys.executable,), **settings):
    """Run source code that has `tpu_run` imported."""
    return run_command(folder, script_command(*parts, python=python), **settings)


def assert_resumes_exactly(folder, *parts, **settings):
    """Run 4 steps, and the last 2 again from a checkpoint. Returns both results."""
    settings = {"steps": 4, "checkpoint_every": 2, "checking": 1, **settings}
    whole = run(folder / "whole", *parts, **settings)
    middle = whole.one("checkpoint", 2)
    resumed = run(folder / "resumed", *parts, resume_from=middle["path"], **settings)
    assert resumed.one("restored", 2)["leaves"] == middle["leaves"]
    assert resumed.all("progress") == whole.all("progress")[2:]
    last = whole.one("checkpoint", 4)["leaves"]
    assert resumed.one("checkpoint", 4)["leaves"] == last != middle["leaves"]
    return whole, resumed


def read_checkpoints(folder, *paths, all_values=False, python=(sys.executable,)):
    """The reader's answer for each path, with each leaf's numbers added as `values`."""
    request, values_file = folder / "request.json", folder / "values"
    fields = {"values_file": str(values_file), "all_values": all_values}
    request.write_text(json.dumps({"checkpoints": list(map(str, paths)), **fields}))
    command = [*python, SOURCES / "read_checkpoints.py", request]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120)
    answers = json.loads(done.stdout)["checkpoints"]
    values = array.array("d", values_file.read_bytes())
    for answer in answers:
        for leaf in answer["leaves"].values():
            leaf["values"] = list(values[leaf["offset"] : leaf["offset"] + leaf["stored"]])
    return answers


def digests(answer):
    return {name: leaf["digest"] for name, leaf in answer["leaves"].items()}


def differing(left, right):
    return sorted(name for name in left.keys() | right.keys() if left.get(name) != right.get(name))
