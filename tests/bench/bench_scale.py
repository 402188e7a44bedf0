"""Every command on ten times the usual input, beside the usual: nothing may grow faster than that."""

import os
import shutil

from .bench_commands import RUN_COMMANDS, make_signing_key, run_timer
from .measure import LAUNCH, Row, benchmark, medians, remover, scaled, timer

# Ten times the input may take ten times as long, and half as much again for the machine's caches.
LINEAR = 15
CONSTANT = 2
READ_LITTLE = ("status", "logs", "stop")
RUNS = ("large", "small")
TENTH = "a tenth of that"


def sample(*measures, only_reads=False):
    """What is quick is timed often enough to be steady, and what takes seconds, once.

    A slow reading gets a second try, since its first may be from the disk, not the page cache.
    """
    first = [measure() for measure in measures]
    rounds = min(int(2 / sum(first)), 25)
    if rounds > 2:
        return medians(rounds, *measures, warm_up=False)
    if only_reads:
        return [min(seconds, measure()) for seconds, measure in zip(first, measures, strict=True)]
    return first


def launches(cli, what, arguments_for, size):
    timers = (
        timer(cli, *LAUNCH, "--run-dir", run, *arguments_for(count), before=remover(cli, run))
        for run, count in zip(RUNS, (size, size // 10), strict=True)
    )
    more, usual = sample(*timers)
    return Row(f"launch, {what}", more, TENTH, usual, LINEAR)


def every_command(cli, what):
    make_signing_key(cli)
    for name in RUN_COMMANDS:
        more, usual = sample(*(run_timer(cli, name, run) for run in RUNS), only_reads=True)
        target = CONSTANT if name in READ_LITTLE else LINEAR
        yield Row(f"{name}, {what}", more, TENTH, usual, target)


def resume_timer(cli, run, *arguments):
    return timer(cli, *LAUNCH, "--resume", "--run-dir", run, *arguments)


def resumes(cli, what, arguments_for=lambda run: (), rounds=1):
    timers = (resume_timer(cli, run, *arguments_for(run)) for run in RUNS)
    more, usual = medians(rounds, *timers, warm_up=False)
    return Row(f"resume, {what}", more, TENTH, usual, LINEAR)


def saving_job(cli, write):
    """Two steps with time between them, which estimate needs, and the save that `write` makes."""
    job = cli.job(
        '[ $TPU_RUN_RESUME_STEP = 0 ] || exit 0; cd "$TPU_RUN_CHECKPOINT_DIR"; mkdir 2\n'
        f"progress 1 0.5; sleep 0.05; progress 2 0.4; {write}; saved 2 2"
    )
    return ("--set", "source=job.sh", *job)


def copy_runs(cli, folder, count):
    """Fills runs/ in that folder with copies of the run."""
    for number in range(count):
        shutil.copytree(cli.run_dir, cli.folder / folder / f"runs/{number}", copy_function=os.link)
    os.sync()


@benchmark
def many_events(cli):
    size = scaled(10**7)
    what = f"{size:,} events"
    yield launches(cli, what, lambda n: ("--steps", n, "--set", f"checkpoint_every={n}"), size)
    yield from every_command(cli, what)
    cli.launch(run="tiny")
    more, usual = medians(50, *(run_timer(cli, "status", run) for run in ("large", "tiny")))
    yield Row(f"status, {what}", more, "8 steps", usual, 1.25)
    yield resumes(cli, what, lambda run: ("--steps", cli.status(run)["last_step"] + 1))


@benchmark
def many_files(cli):
    size = scaled(10**5)
    what = f"{size:,} checkpoint files"
    job = saving_job(cli, "seq $1 | split -a 6 -l 1 - 2/")
    yield launches(cli, what, lambda count: (*job, count), size)
    yield from every_command(cli, what)
    yield resumes(cli, what)


@benchmark
def large_checkpoint(cli):
    """One file, so one core hashes it. It is sparse: the time is that of hashing, not of a disk."""
    size = scaled(10**10)
    what = f"a {size / 1e9:g} GB checkpoint"
    job = saving_job(cli, f"truncate -s {size} 2/weights")
    launch = timer(cli, *LAUNCH, "--run-dir", "run", *job, before=remover(cli, "run"))
    cli.write("weights", "")
    os.truncate(cli.folder / "weights", size)
    digest = timer(cli, "openssl", "dgst", "-sha256", "weights")
    ours, cold = sample(launch, digest)
    yield Row(f"launch, {what}", ours, "openssl dgst, first read", cold, 1.25)
    (cli.folder / "weights").unlink()
    (floor,) = sample(timer(cli, "openssl", "dgst", "-sha256", "run/checkpoints/2/weights"))
    make_signing_key(cli)
    timers = {name: run_timer(cli, name, "run") for name in RUN_COMMANDS}
    timers["resume"] = resume_timer(cli, "run")
    for name, measure in timers.items():
        (ours,) = sample(measure)
        # compare has two runs to hash.
        target = 0.01 if name in READ_LITTLE else 2.2 if name == "compare" else 1.25
        yield Row(f"{name}, {what}", ours, "openssl dgst", floor, target)


@benchmark
def many_runs(cli):
    size = scaled(10**4)
    cli.launch()
    for folder, count in zip(RUNS, (size, size // 10), strict=True):
        copy_runs(cli, folder, count)
    for line in ("status", "launch --resume --steps 16 --dry-run", "launch --platform cpu"):
        more, usual = sample(
            *(timer(cli, "env", "-C", folder, "tpu-run", *line.split()) for folder in RUNS)
        )
        name = "resume of the newest" if "--resume" in line else line.split()[0]
        yield Row(f"{name}, {size:,} runs", more, TENTH, usual, LINEAR)


@benchmark
def many_attempts(cli):
    size = scaled(1000)
    what = f"{size:,} attempts"
    job = cli.job(
        "n=$TPU_RUN_RESUME_STEP; progress $((n + 1)) 0.5; [ $n != 0 ] || sleep 0.05\n"
        "progress $((n + 2)) 0.4; save $((n + 2))"
    )
    cli.launch("--set", "source=job.sh", *job, run="large")
    seconds = []
    for attempt in range(2, size + 1):
        seconds.append(resume_timer(cli, "large")())
        if attempt == size // 10:
            shutil.copytree(cli.folder / "large", cli.folder / "small")
    more, usual = (min(seconds[: last - 1][-10:]) for last in (size, size // 10))
    yield Row(f"resume, {what}", more, TENTH, usual, LINEAR)
    yield from every_command(cli, what)


@benchmark
def many_hosts(cli):
    size = scaled(64)
    what = f"{size} hosts"
    job = saving_job(cli, "echo $TPU_RUN_HOST_INDEX > 2/weights")
    yield launches(cli, what, lambda count: ("--hosts", count, *job), size)
    yield from every_command(cli, what)
    # Either time moves by a third from one try to the next.
    yield resumes(cli, what, rounds=9)
