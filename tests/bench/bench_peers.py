"""tpu-run beside the tools that people use for each of its jobs, each at its best.

tpu-run is always timed as a whole command, from its start to its synced and sealed dossier.
"""

import os
import shutil
import subprocess
from pathlib import Path

from harness import REPO

from .bench_scale import copy_runs
from .measure import LAUNCH, Row, medians, peer_benchmark, remover, scaled, timer

TWICE_AS_FAST = 0.5
SCRIPTS = Path(__file__).with_name("peers")
QUIET = {
    "DO_NOT_TRACK": "true",
    "DVC_NO_ANALYTICS": "1",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    # The environment also holds torch_xla, which every start of torchrun would load.
    "TORCH_DEVICE_BACKEND_AUTOLOAD": "0",
}

FAILS_ONCE = """import os, sys, time
is_restart = os.path.exists(sys.argv[1] + "/failed")
if not is_restart:
    time.sleep(0.5)
with open(sys.argv[1] + ("/restarted" if is_restart else "/failed"), "w") as mark:
    mark.write(repr(time.time()))
os._exit(0 if is_restart else 1)
"""
LOGS_STEPS = """import sys, tpu_run
for step in tpu_run.steps(int(sys.argv[1])):
    tpu_run.log(step, loss=1 / step, accuracy=1 / step, lr=1 / step)
"""


def use_environment(cli, name):
    """For both sides, so that their jobs start the same Python."""
    cli.env |= QUIET | {"PATH": f"{REPO}/.tools/{name}/bin:{cli.env['PATH']}"}


def launch(cli, script, *arguments, flags=()):
    job = ("--set", f"source={script}", *flags, "--", "python3", script, *arguments)
    return timer(cli, *LAUNCH, "--run-dir", "run", *job, before=remover(cli, "run"))


def timed_by_itself(cli, script, *arguments, before=None):
    def run():
        if before:
            before()
        command = ["python3", SCRIPTS / script, *map(str, arguments)]
        return float(subprocess.check_output(command, cwd=cli.folder, env=cli.env))

    return run


@peer_benchmark
def torchrun(cli):
    use_environment(cli, "torch")
    cli.write("empty.py", "")
    cli.write("fails_once.py", FAILS_ONCE)

    def theirs(*arguments):
        # By default it looks at its workers only every 0.1 s. --standalone would slow its restarts.
        return timer(cli, "torchrun", "--monitor-interval", 0.001, *arguments)

    for count in (1, 8):
        ours_s, theirs_s = medians(
            3,
            launch(cli, "empty.py", flags=("--hosts", count)),
            theirs("--nproc-per-node", count, "empty.py"),
        )
        yield Row(
            f"launch of an empty script, {count} at once",
            ours_s,
            "torchrun",
            theirs_s,
            TWICE_AS_FAST,
        )

    marks = cli.temp / "marks"

    def until_restart(measure):
        def run():
            marks.mkdir()
            measure()
            failed, again = (float((marks / name).read_text()) for name in ("failed", "restarted"))
            shutil.rmtree(marks)
            return again - failed

        return run

    script = ("fails_once.py", marks)
    ours_s, shipped_s, tuned_s, floor_s = medians(
        7,
        until_restart(launch(cli, *script, flags=("--set", "retries=1"))),
        until_restart(timer(cli, "torchrun", "--max-restarts", 1, *script)),
        until_restart(theirs("--max-restarts", 1, *script)),
        until_restart(timer(cli, "sh", "-c", 'python3 "$@" || python3 "$@"', "sh", *script)),
        warm_up=False,
    )
    # Python's own start is most of each, so no launcher can take half of the tuned torchrun's time.
    what = "from a failure to the script's next start"
    yield Row(what, ours_s, "the shell's ||", floor_s, 1.5)
    yield Row(what, ours_s, "torchrun, as it comes", shipped_s, None)
    yield Row(what, ours_s, "torchrun, looking every 1 ms", tuned_s, None)


@peer_benchmark
def submitit(cli):
    use_environment(cli, "peers")
    cli.write(
        "add.py",
        'import os\nopen(os.environ["TPU_RUN_OUTPUT_DIR"] + "/sum", "w").write(str(5 + 7))',
    )
    ours, theirs = medians(9, launch(cli, "add.py"), timed_by_itself(cli, "submit_job.py", "jobs"))
    assert (cli.run_dir / "outputs/sum").read_text() == "12"
    yield Row("from submitting a job to its result", ours, "submitit, local", theirs, TWICE_AS_FAST)


def beside_dvc(cli, what, count, size):
    weights = cli.temp / "weights"
    weights.mkdir()
    noise = os.urandom(size)
    for number in range(count):
        # DVC would keep equal files only once.
        (weights / f"shard-{number}").write_bytes(b"%8d" % number + noise[8:])
    dvc = ("env", "-C", "project", "dvc")

    def stage(folder):
        shutil.copytree(weights, cli.folder / folder, copy_function=os.link)
        os.sync()

    def new_run():
        remover(cli, "run")()
        stage("saved")

    def new_project():
        remover(cli, "project", "dvc-state")()
        stage("project/saved")
        timer(cli, *dvc, "init", "--no-scm")()
        # Links in place of copies, as for large data sets. With reflink first, it copies on ext4.
        cli.write(
            "project/.dvc/config.local",
            "[core]\nanalytics = false\ncheck_update = false\n[cache]\ntype = hardlink\n",
        )

    job = cli.job('mv saved "$TPU_RUN_CHECKPOINT_DIR/1"; saved 1 1')
    record = (*LAUNCH, "--run-dir", "run", "--set", "source=job.sh", *job)
    ours, add, verify, remembered, anew = medians(
        3,
        timer(cli, *record, before=new_run),
        timer(cli, *dvc, "add", "saved", before=new_project),
        timer(cli, "tpu-run", "verify", "run", "--require", "checkpoint"),
        timer(cli, *dvc, "status", "--quiet"),
        # Without its database of sizes and times, it reads the files, as it does on another machine.
        timer(cli, *dvc, "status", "--quiet", before=remover(cli, "dvc-state")),
        warm_up=False,
    )
    cached = (cli.folder / "project/.dvc/cache/files").glob("*/*/*")
    assert sum(path.stat().st_nlink > 1 for path in cached) == count, "DVC made copies"
    shutil.rmtree(weights)
    yield Row(f"record {what}", ours, "dvc add", add, TWICE_AS_FAST)
    yield Row(f"verify {what}", verify, "dvc status, hashing anew", anew, TWICE_AS_FAST)
    yield Row(f"verify {what}", verify, "dvc status, by sizes and times", remembered, None)


@peer_benchmark
def dvc(cli):
    use_environment(cli, "peers")
    cli.env["DVC_SITE_CACHE_DIR"] = str(cli.folder / "dvc-state")
    shard, count = scaled(250_000_000), scaled(10_000)
    yield from beside_dvc(cli, f"{8 * shard / 1e9:g} GB in 8 files", 8, shard)
    yield from beside_dvc(cli, f"{count:,} files of 4 kB", count, 4000)


@peer_benchmark
def mlflow(cli):
    use_environment(cli, "peers")
    steps, runs = scaled(30_000), scaled(2000)
    cli.write("train.py", LOGS_STEPS)

    def theirs(task, database, size, **options):
        return timed_by_itself(cli, "track_runs.py", task, database, size, **options)

    ours, logged, exported, read = medians(
        3,
        launch(cli, "train.py", steps),
        theirs("log", "one/mlflow.db", steps, before=remover(cli, "one")),
        timer(cli, "tpu-run", "report", "run", "--csv"),
        theirs("read", "one/mlflow.db", steps),
        warm_up=False,
    )
    assert cli("report", "run", "--csv").out.count("\n") == steps + 1
    yield Row(
        f"log 3 metrics for {steps:,} steps", ours, "MLflow's log_batch", logged, TWICE_AS_FAST
    )
    yield Row("read them back", exported, "MLflow's get_metric_history", read, TWICE_AS_FAST)

    launch(cli, "train.py", 1)()
    copy_runs(cli, ".", runs)
    theirs("fill", "many.db", runs)()
    ours, listed = medians(
        3, timer(cli, "tpu-run", "status", "--json"), theirs("list", "many.db", runs), warm_up=False
    )
    yield Row(f"list {runs:,} runs", ours, "MLflow's search_runs", listed, TWICE_AS_FAST)
