"""Timeouts, signals, stalls and retries, and that no process is left."""

import os
import signal
from pathlib import Path

import pytest

from harness import is_alive, read_json, wait_for

FAMILY = """
sleep 600 & echo $! >> pids
setsid sleep 600 & echo $! >> pids
(trap '' TERM; setsid sh -c 'echo $$ >> pids; exec sleep 600' &)
until [ "$(wc -l < pids)" = 3 ]; do sleep 0.01; done; progress 1; save 1; wait
"""


def pids_in(path):
    return [int(line) for line in path.read_text().split()]


def wait_for_save(cli):
    wait_for((cli.run_dir / "checkpoint.json").exists, "the save")


def keeper_of(launcher):
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            pid, _, rest = stat.read_text().partition(" (tpu-keeper) ")
        except OSError:
            continue
        if rest and int(rest.split()[1]) == launcher.pid:
            return int(pid)
    raise AssertionError("no keeper")


@pytest.mark.parametrize(
    ("how", "code", "status"),
    [
        ("timeout", 1, "timed_out"),
        ("stop", 143, "stopped"),
        (signal.SIGINT, 130, "stopped"),
        (signal.SIGHUP, 129, "stopped"),
        (signal.SIGKILL, -9, "crashed"),
        ("keeper", 1, "failed"),
    ],
)
def test_no_descendant_survives(cli, how, code, status):
    timeout = ["--timeout", 2] if how == "timeout" else []
    launcher = cli.start_launch("--set", "grace=0.2", *timeout, *cli.job(FAMILY))
    wait_for_save(cli)
    if how == "stop":
        assert cli("stop", "run", "--json").json["status"] == "stopped"
    elif how == "keeper":
        os.kill(keeper_of(launcher), signal.SIGKILL)
    elif how != "timeout":
        os.killpg(launcher.pid, how)
    cli.finish(launcher, code)
    assert (cli.status()["status"], cli.status()["checkpoint_step"]) == (status, 1)
    assert not any(map(is_alive, pids_in(cli.folder / "pids")))
    assert not list(cli.temp.iterdir())


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_resumes_to_the_same_bytes(cli, how):
    launcher = cli.start_launch("--steps", 10**9)
    wait_for_save(cli)
    launcher.send_signal(how)
    cli.finish(launcher, 130 if how == signal.SIGINT else -9)
    target = cli.status()["checkpoint_step"] + 101
    assert cli.resume("--steps", target).json["total"]["updates"] >= target
    cli.launch("--steps", target, run="whole")
    assert (cli.run_dir / "checkpoint.json").read_bytes() == (
        cli.folder / "whole/checkpoint.json"
    ).read_bytes()
    assert cli.claims()["completed"] == "proven"


def test_exit_zero_after_term_is_still_a_timeout(cli):
    job = cli.job("trap 'exit 0' TERM; sleep 600 & wait")
    assert cli.launch("--timeout", 0.5, *job, code=1).json["status"] == "timed_out"


def test_the_worker_alone_gets_term_and_its_save_counts(cli):
    job = cli.job("""sleep 600 & helper=$!
        trap 'sleep 0.3; kill -0 $helper && save 7; exit 0' TERM
        progress 6; save 6; wait""")
    launcher = cli.start_launch(*job)
    wait_for_save(cli)
    launcher.terminate()
    assert cli.finish(launcher, 143).json["checkpoint_step"] == 7


def test_a_job_that_ignores_term_is_killed_after_the_grace(cli):
    launcher = cli.start_launch("--set", "grace=0.2", *cli.job("trap '' TERM; save 1; sleep 600"))
    wait_for_save(cli)
    launcher.terminate()
    cli.finish(launcher, 143)
    assert cli.status()["returncode"] == -9


def test_a_second_ctrl_c_does_not_wait(cli):
    job = cli.job("trap 'touch asked' TERM; save 1; while :; do sleep 0.05; done")
    launcher = cli.start_launch("--set", "grace=1h", *job)
    wait_for_save(cli)
    launcher.send_signal(signal.SIGINT)
    wait_for((cli.folder / "asked").exists)
    launcher.send_signal(signal.SIGINT)
    cli.finish(launcher, 130)


def test_leftovers_do_not_hold_up_a_finished_job(cli):
    job = cli.job("trap '' TERM; sleep 600 & echo $! > pids")
    assert cli.launch("--set", "grace=1h", *job).json["status"] == "completed"
    assert not any(map(is_alive, pids_in(cli.folder / "pids")))


def test_a_reader_that_does_not_read_holds_up_nothing(cli):
    launcher = cli.start_launch("--timeout", 3, *cli.job("seq 1000000; touch printed; sleep 600"))
    wait_for(lambda: (cli.run_dir / "summary.json").exists())
    assert (cli.folder / "printed").exists()
    assert cli.finish(launcher, 1).json["status"] == "timed_out"


@pytest.mark.parametrize(
    "body",
    ["progress 1; while :; do echo waiting; progress 1; sleep 0.05; done", "echo once; sleep 600"],
)
def test_a_stall_is_noticed(cli, body):
    assert (
        cli.launch("--set", "stall_timeout=0.5", *cli.job(body), code=1).json["status"] == "stalled"
    )


def test_the_first_compile_is_no_stall(cli):
    job = cli.job("""emit '{"event":"started","backend":"cpu"}'; sleep 2; progress 1""")
    cli.launch("--set", "stall_timeout=1", *job)


@pytest.mark.parametrize("handler", ["", "signal.signal(signal.SIGTERM, lambda *_: None)"])
def test_a_stalled_python_leaves_its_stacks(cli, handler):
    script = f"""import signal, threading
{handler}
def wait_for_peers():
    print("step 1")
    threading.Event().wait()
wait_for_peers()"""
    cli.write("train.py", script)
    flags = [
        "--set=stall_timeout=0.3",
        "--set=grace=0.2",
        r"--set=metrics.pattern=step (?P<step>\d+)",
    ]
    cli.launch(*flags, "--", "python3", "train.py", code=1)
    assert "in wait_for_peers" in read_json(cli.run_dir / "run.json")["stderr"]


def test_retries_resume_and_count_each_step_once(cli):
    job = cli.job("""echo . >> tries; tries=$(wc -l < tries); step=$TPU_RUN_RESUME_STEP
        [ $tries = 1 ] && exit 3
        for n in 1 2 3; do step=$((step + 1)); progress $step; [ $n = 2 ] && save $step; done
        [ $step -ge 7 ]""")
    total = cli.launch("--set", "retries=5", "--steps", 7, *job).json["total"]
    assert (total["attempts"], total["updates"], total["replayed_updates"]) == (4, 7, 2)
    assert cli.claims()["completed"] == "proven"


@pytest.mark.parametrize(
    ("body", "attempts"),
    [
        ("exit 1", 3),
        ("sleep 600", 1),
        ("""emit '{"event":"started","backend":"tpu"}'; sleep 600""", 1),
    ],
)
def test_retries_end_and_skip_a_timeout_or_a_wrong_backend(cli, body, attempts):
    result = cli.launch("--set", "retries=2", "--timeout", 1.5, *cli.job(body), code=1)
    assert result.json["total"]["attempts"] == attempts


def test_a_detached_run_can_be_followed_and_stopped(cli):
    launcher = cli.start_launch(
        "--detach",
        *cli.job("echo first; progress 3 0.5; save 3; await -e go; echo last; sleep 600"),
    )
    assert cli.finish(launcher).json == {"status": "running", "run_dir": "run"}
    try:
        wait_for_save(cli)
        status = cli.status()
        assert (status["status"], status["last_step"], status["last_loss"]) == ("running", 3, 0.5)
        assert cli.claims(code=1)["integrity"] == "pending"
        follower = cli.start("logs", "-f", "run", bufsize=0)
        assert follower.stdout.readline() == b"first\n"
        cli.write("go", "")
        assert follower.stdout.readline() == b"last\n"
    finally:
        cli("stop", "run")
    assert "stopped" in cli.finish(follower).err
    assert cli("logs", "run", "--json").json["stdout"] == "first\nlast\n"
    assert "not running" in cli("stop", "run").err


def test_steps_that_start_again_each_epoch_are_no_stall(cli):
    job = cli.job(
        "for epoch in 1 2 3 4 5 6; do for n in 1 2 3; do echo step $n; sleep 0.1; done; done"
    )
    cli.launch("--set=stall_timeout=1", r"--set=metrics.pattern=step (?P<step>\d+)", *job)


def test_a_sealed_launcher_whose_reader_does_not_read_still_heeds_term(cli):
    launcher = cli.start_launch(*cli.job("seq 1000000"))
    wait_for((cli.run_dir / "summary.json").exists)
    assert cli("stop", "run", "--json").json["status"] == "completed"
    assert launcher.wait() == -signal.SIGTERM
