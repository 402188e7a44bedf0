"""Has a release write a dossier of each kind, and keeps them here with what it said of them."""

import contextlib
import json
import tarfile
import tempfile
from pathlib import Path

from cloud.driver import Cloud
from harness import Cli
from testbed import run

JOB = """step=$TPU_RUN_RESUME_STEP; sum=0
[ $step = 0 ] || sum=$(cat "$TPU_RUN_RESUME_FROM")
while [ $step -lt $TPU_RUN_STEPS ]; do
  step=$((step + 1)); sum=$((sum + step)); echo "sum $sum"; progress $step 0.$sum
  echo $sum > "$TPU_RUN_CHECKPOINT_DIR/step-$step"; saved $step step-$step
done"""
RUNS = ("built-in", "long", "slice", "rented")


def write_dossiers(cli):
    job = ("--set", "source=job.sh", *cli.job(JOB))
    cli.launch("--steps", 4, run="built-in")
    cli.launch("--steps", 1, *job, run="long")
    # Past the tenth attempt, history keeps only a manifest's changes.
    for steps in range(2, 14):
        cli.resume("--steps", steps, run="long")
    key = cli.temp / "private.pem"
    run("openssl", "genpkey", "-algorithm", "ed25519", "-out", key)
    run("openssl", "pkey", "-in", key, "-pubout", "-out", cli.folder / "public.pem")
    cli("sign", "long", "--key", key)
    cli.launch("--hosts", 2, "--steps", 4, *job, run="slice")
    with contextlib.closing(Cloud(cli)) as cloud:
        cloud.run("--steps", 4, *job, run="rented")
        (cli.folder / "tpu-run.json").unlink()
        return {name: {"status": cli.status(name), "claims": cli.claims(name)} for name in RUNS}


def without_owner(entry):
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def record(base):
    cli = Cli(base)
    version = cli("--version").out.split()[-1]
    cli.write("said.json", json.dumps(write_dossiers(cli)))
    with tarfile.open(Path(__file__).with_name(f"{version}.tar.xz"), "x:xz") as archive:
        archive.add(cli.folder, ".", filter=without_owner)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="example-") as folder:
        record(Path(folder))
