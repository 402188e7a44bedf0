"""Any of our processes is killed at a random moment, again and again, in one long run."""

import contextlib
import os
import random
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import is_alive, read_json, wait_for

# A slice may have finished unseen, or lose a host before it starts.
FAIR_REFUSAL = re.compile("leaves nothing to run|ended before the job started|cannot run there")
STEPS = 15
JOB = """
step=$TPU_RUN_RESUME_STEP; sum=$TPU_RUN_HOST_INDEX
[ -z "$TPU_RUN_RESUME_FROM" ] || read -r sum < "$TPU_RUN_RESUME_FROM"
while [ $step -lt $TPU_RUN_STEPS ]; do
  step=$((step + 1)); sum=$(((sum * 3 + step) % 100003)); progress $step; sleep .001
  echo $sum > "$TPU_RUN_CHECKPOINT_DIR/sum-$step"; saved $step sum-$step
done
"""


def processes_in(folder):
    """Launchers, keepers and workers all stay in the working folder."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (entry / "cwd").readlink() == folder and is_alive(entry.name):
                found.append(int(entry.name))
    return found


def committed_step(cli):
    with contextlib.suppress(FileNotFoundError):
        return read_json(cli.run_dir / "checkpoint.json")["step"]
    return 0


def final_states(root):
    folders = [root, *sorted(root.glob("hosts/*"))]
    return [(folder / "checkpoint.json").read_bytes() for folder in folders]


@pytest.mark.parametrize("kills", [25, pytest.param(334, marks=pytest.mark.heavy)])
@pytest.mark.parametrize("kind", ["native", "script", "slice"])
def test_random_kills_lose_nothing_and_leave_nothing(cli, kind, kills):
    chance = random.Random(f"{kind} {kills}")
    job = {
        "native": ("--steps", 20_000, "--set", "checkpoint_every=100"),
        "script": ("--steps", STEPS, *cli.job(JOB)),
        "slice": ("--hosts", 2, "--steps", STEPS, *cli.job(JOB)),
    }[kind]
    began = time.monotonic()
    target = cli.launch(*job, run="whole").json["last_step"]
    usual_s = time.monotonic() - began
    while kills:
        before = committed_step(cli)
        if not before:
            shutil.rmtree(cli.run_dir, ignore_errors=True)
        launcher = (
            cli.start("launch", "--resume", "--run-dir", "run")
            if before
            else cli.start_launch(*job)
        )
        with contextlib.suppress(subprocess.TimeoutExpired):
            launcher.wait(chance.uniform(0, usual_s * 0.7))
            usual_s *= 0.9
        with contextlib.suppress(IndexError, ProcessLookupError):
            victim = chance.choice(processes_in(cli.folder))
            before = committed_step(cli)
            os.kill(victim, signal.SIGKILL)
            kills -= 1
            usual_s *= 1.02
        result = cli.finish(launcher, None)
        assert result.code != 2 or not before or FAIR_REFUSAL.search(result.err), result.err
        wait_for(lambda: not processes_in(cli.folder), "the end of every process")
        if not (cli.run_dir / "run.json").exists():
            continue
        status, claims = cli.status(), cli.claims(code=None)
        assert status["status"] != "running" and claims["integrity"] != "failed", result.err
        assert (status["checkpoint_step"] or 0) >= before
        if status["status"] == "completed":
            assert status["checkpoint_step"] == target
            assert final_states(cli.run_dir) == final_states(cli.folder / "whole")
        if status["checkpoint_step"] == target:
            shutil.rmtree(cli.run_dir)
