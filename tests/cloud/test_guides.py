"""Each cloud config under configs/, with its one command. Only what needs the internet or a TPU
is replaced: the installers, the platform, and PyTorch/XLA's scripts."""

import shutil

import pytest

from harness import REPO, read_json
from testbed import make_key

from .driver import CREATE
from .stand_in.project_api import PROJECT

# It prints what the real scripts do, after refusing any flag that they lack.
IMAGENET = """import argparse, os
parser = argparse.ArgumentParser()
parser.add_argument("--fake_data", action="store_true")
for flag in ("--batch_size", "--num_epochs", "--model"):
    parser.add_argument(flag)
parser.parse_args()
for step in (0, 20, 40):
    print(f"| Training Device=xla:0/0 Epoch=1 Step={step} Loss=6.9 Rate=1.0 GlobalRate=1.0 Time=00:00:00")
"""
GIT = f"""#!/bin/sh
mkdir -p xla/test/spmd
tee xla/test/test_train_mp_imagenet.py > xla/test/spmd/test_train_spmd_imagenet.py <<'END'
{IMAGENET}END
"""
INSTALLER = '#!/bin/sh\necho "would install: $*"\n'


def run_config(cloud, name, *arguments):
    shutil.copytree(REPO / "configs" / name, cloud.cli.folder, dirs_exist_ok=True)
    result = cloud.run("--set", f"cloud.project={PROJECT}", *arguments)
    cloud.assert_clean()
    return result


@pytest.mark.parametrize(
    ("name", "request_path"),
    [("guide-tpu-vm", "us-central1-a/nodes"), ("guide-flex-start", "instanceGroupManagers")],
)
def test_the_built_in_job(cloud, cli, google, name, request_path):
    google.programs = {"uv": INSTALLER}
    assert run_config(cloud, name).json["checkpoint_step"] == 8
    assert google.called(CREATE)[0].path.endswith(request_path)
    cli("verify", "run", "--require", "backend,completed,checkpoint")


@pytest.mark.parametrize(("name", "hosts"), [("resnet50-v3-8", 1), ("spmd-v5p-32", 4)])
def test_pytorch_xla(cloud, cli, google, name, hosts):
    google.programs = {"pip": INSTALLER, "git": GIT}
    assert run_config(cloud, name).json["last_loss"] == 6.9
    logs = list(cli.run_dir.rglob("setup.log"))
    assert len(logs) == hosts and all("torch_xla[tpu]==" in log.read_text() for log in logs)


def test_spot_behind_a_jump_host_equals_the_local_run(cloud, cli, google):
    python = shutil.which("python3", path=cli.env["PATH"])
    uv = f"mkdir -p .uv/bin; printf '%s' '{INSTALLER}' > .uv/bin/uv; chmod +x .uv/bin/uv"
    google.programs = {"python3": f'#!/bin/sh\n[ "$2" = pip ] || exec {python} "$@"\n{uv}\n'}
    (ssh := cloud.home / ".ssh").mkdir()
    jump = google.start_vm("jump", {"ssh-keys": f"ada:{make_key(ssh / 'id_ed25519')}"})
    del google.vms["jump"]
    (ssh / "known_hosts").write_text(f"{jump.address} {jump.host_key}")
    cloud.bucket.location = "US-CENTRAL1"
    keys = ("--set", "cloud.bucket=gs://b/runs", "--set", f"cloud.jump_host=ada@{jump.address}")
    try:
        run_config(cloud, "spot-v2-8", "--steps", 20, *keys)
    finally:
        jump.power_off()
    node = google.called(CREATE)[0].body
    assert node["schedulingConfig"]["spot"] and not node["networkConfig"]["enableExternalIps"]
    assert "Accepted publickey for ada" in (jump.disk / "sshd.log").read_text()
    cli("launch", "--run-dir", "local", "--steps", 20)
    cli("cloud", "fetch", "run", "--checkpoint")
    cli("compare", "local", "run", "--rtol", "1e-2", "--atol", "1e-3")
    assert read_json(cli.run_dir / "summary.json")["last_loss"] < 2.3
