"""The connection cut, and the laptop's side killed, at each stage of a launch."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from remote_checks import PAUSING_JOB, assert_mirrored, starts, wait_for_text

from harness import read_json, wait_for

PROXY = Path(__file__).with_name("cutting_proxy.py")
JOB = r"""
echo run >> ~/starts; echo "from $TPU_RUN_RESUME_STEP"
head -c 200000 /dev/urandom > "$TPU_RUN_CHECKPOINT_DIR/w$TPU_RUN_STEPS"
saved $TPU_RUN_STEPS w$TPU_RUN_STEPS
"""


class Wire:
    """Launches through a proxy that can be told where to break."""

    def __init__(self, cli, ssh):
        self.cli = cli
        self.folder = cli.temp
        self.flags = [
            *ssh,
            "--ssh-option",
            f"ProxyCommand={sys.executable} -S {PROXY} %h %p {cli.temp}",
        ]

    def launch(self, *arguments, cut=None, kill=False):
        for name in ("victim", "was-cut"):
            (self.folder / name).unlink(missing_ok=True)
        if cut:
            (self.folder / "cut").write_text(str(cut))
        launcher = self.cli.start_launch(*self.flags, *arguments)
        if kill:
            (self.folder / "victim").write_text(str(launcher.pid))
        return self.cli.finish(launcher, None)

    def count(self):
        return int((self.folder / "count").read_text())

    def was_cut(self):
        return (self.folder / "was-cut").exists()


def see_through(cli, wire, arguments):
    """What a user does after a launch that did not end well: look, and launch again if need be."""
    if cli.run_dir.exists():
        cli("logs", "-f", "run")
        standing = cli.status()
        if standing["status"] == "completed" and standing["target_step"] == 2:
            return
    wire.launch(*arguments).expect(0)


@pytest.mark.parametrize("kill", [False, True], ids=["cut", "killed"])
@pytest.mark.parametrize("resume", [False, True], ids=["new", "resumed"])
@pytest.mark.parametrize("stride", [5, pytest.param(1, marks=pytest.mark.heavy)])
def test_at_every_point_of_the_conversation(cli, host, ssh, kill, resume, stride):
    wire = Wire(cli, ssh)
    job = cli.job(JOB)
    setup = ("--set", 'setup=["echo preparing"]')
    arguments = (*setup, "--steps", 2, *(["--resume"] if resume else job))
    cli.launch(*ssh, run="warm-up")
    cuts = 0
    for cut in range(10, 1000, stride):
        wait_for(host.is_idle)
        for folder in (cli.run_dir, host.home / ".tpu-run/runs", host.home / ".tpu-run/work"):
            shutil.rmtree(folder, ignore_errors=True)
        if resume:
            cli.launch("--steps", 1, *job)
        (host.home / "starts").write_text("")
        result = wire.launch(*arguments, cut=cut, kill=kill)
        was_cut = wire.was_cut()
        if result.code != 0:
            # Only a connection that never got through the login is not made again.
            assert kill or "cannot be reached" in result.err, result.err
            see_through(cli, wire, arguments)
        assert starts(host) == 1, f"cut at {cut}"
        assert read_json(cli.run_dir / "run.json")["attempt"] == 1 + resume
        for dossier in host.home.glob(".tpu-run/runs/*/*/dossier"):
            if not (dossier / "setup.log").exists():
                shutil.rmtree(dossier)  # Sent for a resume that then did not start.
        assert_mirrored(cli, host)
        if not was_cut:
            break
        cuts += 1
    assert cuts >= 15 // stride


@pytest.mark.parametrize("kill", [False, True], ids=["cut", "killed"])
def test_while_the_binary_is_sent(cli, host, ssh, kill):
    wire = Wire(cli, ssh)
    arguments = ("--steps", 2, *cli.job(JOB))
    wire.launch(*arguments, cut=40, kill=kill).expect(-9 if kill else 0)
    assert wire.was_cut()
    see_through(cli, wire, arguments)
    assert starts(host) == 1
    assert_mirrored(cli, host)


@pytest.mark.parametrize("kill", [False, True], ids=["cut", "killed"])
@pytest.mark.parametrize("stage", ["setup", "job"])
def test_while_something_long_runs(cli, host, ssh, kill, stage):
    setup = "echo once >> ~/setups; touch ~/paused; until [ -e ~/go ]; do sleep .01; done"
    flags = ["--set", f'setup=["{setup}"]'] if stage == "setup" else []
    launcher = cli.start_launch(*ssh, *flags, *cli.job(PAUSING_JOB))
    wait_for((host.home / "paused").exists)
    if kill:
        launcher.kill()
        launcher.wait()
        assert cli.status()["status"] == "running"
        cli("launch", "--resume", "--run-dir", "run", code=2)
    host.stop_sshd()
    (host.home / "go").touch()
    wait_for(host.is_idle, "the end of the job, with nobody watching")
    host.start_sshd()
    if kill:
        assert cli.status()["status"] == "completed"
    else:
        shown = cli.finish(launcher).err
        assert [shown.count(f"step {step}\n") for step in range(1, 5)] == [1] * 4
    assert starts(host) == 1
    assert stage == "job" or (host.home / "setups").read_text() == "once\n"
    assert_mirrored(cli, host)


def test_a_large_file_goes_on_where_it_was_cut(cli, host, ssh):
    wire = Wire(cli, ssh)
    cli.launch(*ssh, run="warm-up")
    shutil.rmtree(host.home / ".tpu-run/runs")
    (host.home / "large").write_bytes(os.urandom(20 << 20))
    wire.launch(
        *cli.job('cp ~/large ~/next; mv ~/next "$TPU_RUN_OUTPUT_DIR/large"'), cut=150, kill=True
    ).expect(-9)
    large = cli.run_dir / "outputs/large"
    assert 0 < large.stat().st_size < 20 << 20
    with large.open("rb") as begun:
        assert cli.status()["status"] == "completed"
        assert len(begun.read()) == 20 << 20
    assert_mirrored(cli, host)


def test_logs_keep_following_through_a_lost_connection(cli, host, ssh):
    launcher = cli.start_launch(*ssh, *cli.job(PAUSING_JOB))
    wait_for_text(cli.run_dir / "stdout.log", "step 2")
    launcher.kill()
    wait_for(lambda: len(host.processes("__serve")) == 2, "only the launcher and its keeper")
    follower = cli.start("logs", "-f", "run")
    wait_for(lambda: len(host.processes("__serve")) == 3, "the follower's connection")
    wait_for(lambda: cli.status()["status"] == "running")
    host.stop_sshd()
    wait_for(lambda: cli.status()["status"] == "unknown")
    (host.home / "go").touch()
    host.start_sshd()
    assert cli.finish(follower).out == "step 1\nstep 2\nstep 3\nstep 4\n"
    assert_mirrored(cli, host)
