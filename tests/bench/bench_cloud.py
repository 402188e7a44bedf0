"""Paid seconds outside the job: READY to the job's start, plus its end to the delete request."""

import contextlib
import itertools
import json

from cloud.driver import DELETE, ROUTES, ZONE, Cloud
from cloud.stand_in.compute_api import IMAGE_FAMILY
from cloud.stand_in.project_api import PROJECT
from harness import Cli
from testbed import make_key

from .measure import Row, benchmark, medians

# Either side notices READY by polling, so the time to provision varies from round to round.
PROVISION_S = (8, 11, 14)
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


def paid_outside_the_job(folders, route, sequence):
    delays = itertools.cycle(PROVISION_S)

    def measure():
        (folder := next(folders)).mkdir()
        with contextlib.closing(Cloud(Cli(folder))) as cloud:
            # The guide's user has made a key before.
            (cloud.home / ".ssh").mkdir()
            make_key(cloud.home / ".ssh/google_compute_engine")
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
    folders = (cli.temp / str(number) for number in itertools.count())
    for route in ROUTES:
        guide = guide_flex_start if route == "flex-start" else guide_tpu_api
        measures = (paid_outside_the_job(folders, route, sequence) for sequence in (ours, guide))
        ours_s, guide_s = medians(len(PROVISION_S), *measures, warm_up=False)
        yield Row(f"paid outside the job, {route}", ours_s, "the guide's commands", guide_s, 1 / 3)
