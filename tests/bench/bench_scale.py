"""Every command on ten times the usual input, beside the usual: nothing may grow faster than that."""

import shutil
import time

from .measure import Row, benchmark, medians, timer

LAUNCH = ("tpu-run", "launch", "--platform", "cpu")
# Ten times the input may take ten times as long, and half as much again for the machine's caches.
LINEAR = 15
CONSTANT = 2


def growth(cli, what, commands, small, large):
    """`commands` maps a command's words after the run's name to its target."""
    for (command, *rest), target in commands.items():
        timers = [timer(cli, "tpu-run", command, run, *rest) for run in (large, small)]
        more, usual = medians(1 if target > CONSTANT else 20, *timers, warm_up=False)
        yield Row(f"{command}, {what}", more, "a tenth of that", usual, target)


def launch_both(cli, what, arguments_for, size):
    more, usual = (
        timer(cli, *LAUNCH, "--run-dir", run, *arguments_for(count))()
        for run, count in (("large", size), ("small", size // 10))
    )
    return Row(f"launch, {what}", more, "a tenth of that", usual, LINEAR)


@benchmark
def many_events(cli):
    what = "10 million events"
    yield launch_both(
        cli, what, lambda count: ("--steps", count, "--set", f"checkpoint_every={count}"), 10**7
    )
    commands = {("verify",): LINEAR, ("report",): LINEAR, ("logs",): CONSTANT}
    yield from growth(cli, what, commands, "small", "large")
    cli.launch(run="tiny")
    more, usual = medians(50, *(timer(cli, "tpu-run", "status", run) for run in ("large", "tiny")))
    yield Row(f"status, {what}", more, "8 steps", usual, 1.25)


@benchmark
def many_files(cli):
    what = "100,000 checkpoint files"
    job = cli.job(
        '[ $TPU_RUN_RESUME_STEP = 0 ] || exit 0; cd "$TPU_RUN_CHECKPOINT_DIR"; mkdir 1\n'
        "seq $1 | split -a 6 -l 1 - 1/; saved 1 1"
    )
    yield launch_both(cli, what, lambda count: (*job, count), 10**5)
    yield from growth(cli, what, {("verify",): LINEAR, ("status",): LINEAR}, "small", "large")
    more, usual = (
        timer(cli, "tpu-run", "launch", "--resume", "--run-dir", run)()
        for run in ("large", "small")
    )
    yield Row(f"resume, {what}", more, "a tenth of that", usual, LINEAR)


@benchmark
def many_runs(cli):
    cli.launch()
    seconds = []
    for first, last in ((0, 1000), (1000, 10_000)):
        for number in range(first, last):
            shutil.copytree(cli.run_dir, cli.folder / f"runs/{number}")
        seconds += medians(3, timer(cli, "tpu-run", "status"))
    yield Row("status, 10,000 runs", seconds[1], "a tenth of that", seconds[0], LINEAR)


@benchmark
def many_attempts(cli):
    what = "1,000 attempts"
    cli.launch("--steps", 2, run="large")
    seconds = {}
    for attempt in range(2, 1001):
        began = time.perf_counter()
        cli.resume("--steps", 2 * attempt, run="large")
        seconds[attempt] = time.perf_counter() - began
        if attempt == 100:
            shutil.copytree(cli.folder / "large", cli.folder / "small")
    more, usual = (min(seconds[n] for n in range(last - 9, last + 1)) for last in (1000, 100))
    yield Row(f"resume, {what}", more, "a tenth of that", usual, LINEAR)
    commands = {("verify",): LINEAR, ("report",): LINEAR, ("status",): CONSTANT}
    yield from growth(cli, what, commands, "small", "large")


@benchmark
def many_hosts(cli):
    what = "64 hosts"
    yield launch_both(cli, what, lambda count: ("--hosts", count, "--", "true"), 64)
    yield from growth(cli, what, {("verify",): LINEAR}, "small", "large")
