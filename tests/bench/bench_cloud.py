"""What renting costs beside the job, against the same steps typed as gcloud commands."""

import contextlib
import itertools
import json
import os
import shutil
import time

from cloud.driver import BUCKET, DELETE, ROUTES, ZONE, Cloud
from cloud.stand_in.compute_api import IMAGE_FAMILY
from cloud.stand_in.project_api import PROJECT
from harness import Cli
from testbed import make_key

from .bench_training import LOOP
from .measure import Row, benchmark, medians

# Either side notices READY by polling, so the time to provision varies from round to round.
PROVISION_S = (8, 9.5, 11, 12.5, 14)
JOB = 'date +%s.%N > "$HOME/started"; echo done; date +%s.%N > "$HOME/ended"'
REGION = ZONE.rpartition("-")[0]


def ours(cloud, route):
    cloud.configure(route)
    cloud.run(*cloud.cli.job(JOB))


def guide_job(cloud, group, name):
    """Sections 6 and 7 of the guide, with no pause for typing and no packages to install."""
    cloud.cli.job(JOB)
    zone = f"--zone={ZONE}"
    cloud.gcloud(*group, "scp", "job.sh", f"{name}:~/job.sh", zone)
    cloud.gcloud(*group, "ssh", name, zone, "--command=mkdir run; sh job.sh > run/log; touch a b")
    cloud.gcloud(*group, "scp", "--recurse", f"{name}:~/run", ".", zone)
    cloud.gcloud(*group, "scp", f"{name}:~/a", f"{name}:~/b", ".", zone)


def guide_tpu_api(cloud, route):
    zone, kind = f"--zone={ZONE}", "--accelerator-type=v6e-1"
    node, queue = ("compute", "tpus", "tpu-vm"), ("compute", "tpus", "queued-resources")
    if route == "tpu-vm":
        cloud.gcloud(*node, "create", "tpu", zone, kind, "--version=v2-alpha-tpuv6e")
        assert "READY" in cloud.gcloud(*node, "describe", "tpu", zone)
    else:
        cloud.gcloud(
            *queue,
            "create",
            "tpu",
            zone,
            kind,
            "--node-id=tpu",
            "--runtime-version=v2-alpha-tpuv6e",
        )
        while "ACTIVE" not in cloud.gcloud(*queue, "describe", "tpu", zone):
            pass
    guide_job(cloud, node, "tpu")
    cloud.gcloud(
        *((*node, "delete") if route == "tpu-vm" else (*queue, "delete", "--force")), "tpu", zone
    )


def guide_flex_start(cloud, route):
    """With the two flags that the guide lacks, without which its group cannot be made."""
    zone, managed = f"--zone={ZONE}", ("compute", "instance-groups", "managed")
    cloud.gcloud(
        *f"""compute instance-templates create t --instance-template-region={REGION}
        --machine-type=ct6e-standard-1t --image-family={IMAGE_FAMILY}
        --image-project=ubuntu-os-accelerator-images --provisioning-model=FLEX_START
        --instance-termination-action=DELETE --max-run-duration=30m
        --maintenance-policy=TERMINATE""".split()
    )
    template = f"--template=projects/{PROJECT}/regions/{REGION}/instanceTemplates/t"
    cloud.gcloud(
        *managed,
        "create",
        "g",
        zone,
        "--size=1",
        template,
        "--default-action-on-vm-failure=do-nothing",
    )
    cloud.gcloud(*managed, "describe", "g", zone)
    while "RUNNING" not in (
        listed := cloud.gcloud(*managed, "list-instances", "g", zone, "--format=json")
    ):
        pass
    name = json.loads(listed)[0]["name"]
    cloud.gcloud("compute", "instances", "describe", name, zone)
    guide_job(cloud, ("compute",), name)
    cloud.gcloud(*managed, "delete", "g", zone)


def make_guides_key(cloud):
    """Its user has made one before."""
    (cloud.home / ".ssh").mkdir()
    make_key(cloud.home / ".ssh/google_compute_engine")


def paid_outside_the_job(folders, route, sequence):
    delays = itertools.cycle(PROVISION_S)

    def measure():
        (folder := next(folders)).mkdir()
        with contextlib.closing(Cloud(Cli(folder))) as cloud:
            make_guides_key(cloud)
            cloud.google.provision_s = next(delays)
            sequence(cloud, route)
            started, ended = (
                float(next(folder.glob(f"google/*/home/{name}")).read_text())
                for name in ("started", "ended")
            )
            return started - cloud.google.ready_at + cloud.google.called(DELETE)[0].time - ended

    return measure


@benchmark
def cloud(cli):
    """Paid seconds outside the job: READY to the job's start, plus its end to the delete request."""
    folders = (cli.temp / str(number) for number in itertools.count())
    for route in ROUTES:
        guide = guide_flex_start if route == "flex-start" else guide_tpu_api
        measures = (paid_outside_the_job(folders, route, sequence) for sequence in (ours, guide))
        ours_s, guide_s = medians(len(PROVISION_S), *measures, warm_up=False)
        yield Row(f"paid outside the job, {route}", ours_s, "the guide's commands", guide_s, 1 / 3)


@benchmark
def rerun(cli):
    """From the command after an edit to the job's start, on a TPU that is there."""
    with contextlib.closing(Cloud(cli)) as cloud:
        make_guides_key(cloud)
        cloud.configure("tpu-vm", bucket=BUCKET)
        cloud.up()
        (vm,) = cloud.google.vms.values()
        node, name = ("compute", "tpus", "tpu-vm"), cloud.ledger()["leases"][0]["name"]

        def with_on(job):
            cli("cloud", "run", "--on", "run", "--platform", "cpu", *job)

        def by_hand(_):
            cloud.gcloud(*node, "scp", "job.sh", f"{name}:~/job.sh", f"--zone={ZONE}")
            cloud.gcloud(*node, "ssh", name, f"--zone={ZONE}", "--command=sh job.sh")

        def timed(start):
            def measure():
                began = time.time()
                start(cli.job(f"{JOB} # edited at {began}"))
                return float((vm.home / "started").read_text()) - began

            return measure

        ours_s, guide_s = medians(3, timed(with_on), timed(by_hand))
    yield Row("an edit to the job's start, with --on", ours_s, "gcloud scp and ssh", guide_s, 0.5)


# The weights are random, and every piece changes with each save, or the bucket would have it already.
LOOP_EDITS = {
    'numpy.ones(250_000_000 if save_every else 1, "float32")': "numpy.random.default_rng().random(125_000_000)",
    "tpu_run.save(": 'state["weights"][:: 1 << 17] += 1; tpu_run.save(',
    'open("seconds", "w").write(': "print(time.time(), ",
}


@benchmark
def uploads(cli):
    """The same loop on a rented host that uploads its saves, and under a plain launch."""
    loop = LOOP
    for old, new in LOOP_EDITS.items():
        assert old in loop
        loop = loop.replace(old, new)
    cli.write("loop.py", loop)
    job = ("--platform", "cpu", "--run-dir", "job", "--", "python3", "loop.py", 120, 0.1, 40)
    spare = {max(os.sched_getaffinity(0))}
    with contextlib.closing(Cloud(cli)) as cloud:
        # Google has processors and disks of its own.
        cloud.google.keeps_weights = False
        cloud.google.before = lambda call: os.sched_setaffinity(0, spare)
        cloud.configure("tpu-vm", bucket=BUCKET)
        cloud.up()
        (vm,) = cloud.google.vms.values()

        def timed(least_bytes, *command):
            def measure():
                for folder in (cli.folder / "job", vm.home / ".tpu-run/runs"):
                    shutil.rmtree(folder, ignore_errors=True)
                os.sync()
                cli(*command, *job)
                ended, seconds = map(float, (cli.folder / "job/stdout.log").read_text().split())
                during = (c for c in cloud.google.called("POST /upload/", "vm") if c.time < ended)
                sent = (c.headers["Content-Length"] for c in during if c.time > ended - seconds)
                assert sum(map(int, sent)) >= least_bytes, "the uploads came after the loop"
                return seconds

            return measure

        ours_s, plain_s = medians(
            9, timed(1e9, "cloud", "run", "--on", "run"), timed(0, "launch"), warm_up=False
        )
        assert sum(int(held["size"]) for _, held in cloud.bucket.objects.values()) > 9e9
    yield Row("steps with a 1 GB upload every 4 s", ours_s, "no uploads", plain_s, 1.02)
