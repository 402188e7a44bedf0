"""What is made from a real rental's dossier."""

import csv
import html
import re
import subprocess

from pytest import approx

from harness import BINARY, contents, read_json

from .driver import NEXT_ZONE, ZONE
from .stand_in.project_api import PROJECT
from .test_bucket import start_paused, weights_in


def test_a_rented_slice_is_published_reported_and_estimated(cloud, cli):
    cloud.configure("tpu-vm", accelerator="v5p-16")
    steps = (
        'for n in 1 2 3; do progress $n 0.5; sleep 0.1; done; save 3; echo "$TPU_RUN_COORDINATOR"'
    )
    cloud.run("--steps", 3, *cli.job(steps))
    cli("publish", "run", "-o", "public")
    assert cli.claims("public") == cli.claims() | {"checkpoint": "pending"}
    cli("verify", "public", "--require", "cleanup,completed,source")

    def private_in(folder):
        text = b"".join(contents(cli.folder / folder).values()).decode()
        found = re.findall(rf"{PROJECT}|\w@\w+\.|(?:\d+\.){{3}}\d+|{cli.folder}/run", text)
        return {name for name in found if not name.startswith("127.")}

    assert PROJECT in private_in("run") and private_in("public") == set()

    cost = read_json(cli.run_dir / "cloud/cleanup.json")["estimated_cost_usd"]
    assert f"<dd>${cost:.2f}</dd>" in cli("report", "public", "-o", "-").out
    result = cli("estimate", "public", "--json").json
    assert result["accelerator"] == "v5p-16" and not result["measured_on_accelerator"]
    assert sum("in the pilot's rental" in line for line in result["assumptions"]) == 2


def test_a_preempted_spot_run_whose_weights_are_in_the_bucket(cloud, cli, google):
    google.buckets["acme-runs"] = google.buckets.pop("b")
    cloud.configure_spot(zones=[ZONE, NEXT_ZONE], bucket="gs://acme-runs/x", price_per_hour=3600)
    process, gate = start_paused(cloud, "--set", "env.STEP_S=0.05")
    google.full_zones = {ZONE}
    google.preempt()
    gate.touch()
    usage = cli.finish(process).json["cloud"]
    assert usage["preemptions"] == 1 and weights_in(cli.run_dir) == []

    cli.refused("publish", "run", "--keep", "checkpoints/", saying="cloud fetch run")
    assert "weights stored elsewhere" in cli("publish", "run", "-o", "public").out
    assert cli.claims("public") == cli.claims() and cli.claims()["checkpoint"] == "pending"
    cli("verify", "public", "--require", "cleanup,completed,source")
    text = b"".join(contents(cli.folder / "public").values()).decode()
    assert [name for name in ("acme", PROJECT, str(cli.run_dir)) if name in text] == []

    for run in ("run", "public"):
        page = cli("report", run, "-o", "-").out
        assert "preempted after step 10" in page and "attempt 2 began at step 8" in page
        assert "lost, and redone" in page and "damaged" not in page
        assert f"<dd>${usage['estimated_cost_usd']:.2f}</dd>" in page
        verifying = html.unescape(re.search('class="verify">(.*?)</pre>', page, re.DOTALL)[1])
        env = cli.env | {"PATH": f"{BINARY.parent}:{cli.env['PATH']}"}
        subprocess.run(["sh", "-ec", verifying], cwd=cli.folder, env=env, check=True)

        rows = csv.DictReader(cli("report", run, "--csv").out.splitlines())
        assert [(int(row["step"]), row["attempt"]) for row in rows] == [
            (step, "1" if step <= 8 else "2") for step in range(1, 17)
        ]

        result = cli("estimate", run, "--steps", 1000, "--json").json
        assert result["basis"].startswith("NOT A TPU") and result["zone"] == NEXT_ZONE
        assert result["pilot"]["timed_steps"] > 7, "both machines' steps count"
        assert result["pilot"]["step_s"] == approx(0.1, abs=0.09)
        assert any("saved every 4 steps" in line for line in result["assumptions"])

    cli("cloud", "fetch", "run", "--checkpoint")
    cli("publish", "run", "-o", "whole", "--keep", "checkpoints/step-16/")
    cli("verify", "whole", "--require", "checkpoint")
