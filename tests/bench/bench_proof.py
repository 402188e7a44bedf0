"""What check and verify cost."""

import json
import os
import shutil

from harness import REPO

from .measure import Row, benchmark, medians, timer


@benchmark
def check(cli):
    shutil.copytree(REPO / "tests/jobs", cli.folder, dirs_exist_ok=True)
    unmodified = {
        "command": [
            "python3",
            "sound_orbax.py",
            "--steps",
            "{steps}",
            "--save-every",
            "{checkpoint_every}",
            "--out",
            "{checkpoint_dir}",
        ],
        "checkpoints": {"layout": "orbax", "resume_args": ["--resume", "{resume_from}"]},
    }
    jobs = {
        "a JAX script with tpu_run": {"command": ["python3", "sound_schedule.py"]},
        "an unmodified Orbax script": unmodified,
        "the JAX worker": {"worker": "jax"},
    }
    for name, job in jobs.items():
        cli.write(
            "tpu-run.json",
            json.dumps({"platform": "cpu", "steps": 12, "checkpoint_every": 4, **job}),
        )
        ours, once = medians(3, timer(cli, "tpu-run", "check"), timer(cli, "tpu-run", "launch"))
        yield Row(f"check of {name}", ours, "one uninterrupted run", once, 5)


@benchmark
def verify(cli):
    job = """mkdir "$TPU_RUN_CHECKPOINT_DIR/1"
        for n in $(seq 8); do head -c 250000000 /dev/zero > "$TPU_RUN_CHECKPOINT_DIR/1/shard-$n"; done
        for n in $(seq 1000); do progress $n 0.5; done; saved 1 1"""
    cli.launch(*cli.job(job))
    cores = len(os.sched_getaffinity(0))
    shards = (
        f"ls run/checkpoints/1/* | xargs -P {cores} -n {max(8 // cores, 1)} openssl dgst -sha256"
    )
    ours, openssl = medians(
        5, timer(cli, "tpu-run", "verify", "run"), timer(cli, "sh", "-c", shards)
    )
    yield Row("verify, 2 GB", ours, "openssl dgst on every core", openssl, 1.1)
