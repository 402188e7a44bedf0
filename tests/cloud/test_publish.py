"""What is made from a real rental's dossier."""

import re

from harness import contents, read_json

from .stand_in.project_api import PROJECT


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
