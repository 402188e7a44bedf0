"""The real binary, gcloud and ssh, in a network where only the stand-in for Google answers."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import (
    PATIENCE_S,
    REPO,
    Cli,
    is_alive,
    offline,
    read_json,
    require,
    require_tool,
    wait_for,
)

from .stand_in.google import Google
from .stand_in.network import API_PORT, Network
from .stand_in.project_api import PROJECT
from .stand_in.storage_api import Bucket

ROUTES = ["tpu-vm", "queued", "flex-start"]
ZONE, NEXT_ZONE = "us-east5-a", "us-east5-b"
REGION = "us-east5"
BUCKET = "gs://b/runs"
WARM_GCLOUD = Path(__file__).with_name("warm_gcloud.py")
# The call that asks for the machines, the one that ends them, and the list that shows them.
CREATE = "POST .*/(nodes|queuedResources|instanceGroupManagers)$"
DELETE = "DELETE .*/(nodes|queuedResources|instanceGroupManagers)/"
LIST = "GET .*/(nodes|queuedResources|instanceGroupManagers)$"
FIRST_WITH_FLEX_START = 539


def find_gcloud():
    """By its VERSION file, since gcloud must not run outside the namespace."""
    installed = REPO / ".tools/gcloud/bin/gcloud"
    for program in (os.environ.get("TPU_RUN_TEST_GCLOUD"), installed, shutil.which("gcloud")):
        version = program and Path(program).resolve().parent.parent / "VERSION"
        if (
            version
            and version.exists()
            and int(version.read_text().split(".")[0]) >= FIRST_WITH_FLEX_START
        ):
            return Path(program)
    return require(False, f"gcloud {FIRST_WITH_FLEX_START} or later")


def on_routes(*usual):
    """Every route, of which only these run by default."""
    marked = [pytest.param(r, marks=[] if r in usual else pytest.mark.heavy) for r in ROUTES]
    return pytest.mark.parametrize("route", marked, indirect=True)


class WarmGcloud:
    """Serves every test's gcloud commands, from a network of its own that has no way out."""

    def __init__(self, folder):
        gcloud = find_gcloud()
        python = gcloud.with_name("python3")
        script = [python if python.exists() else sys.executable, "-S", "-I", WARM_GCLOUD]
        library = gcloud.resolve().parent.parent / "lib"
        self.server = subprocess.Popen(
            [*offline(), *script, "serve", folder / "socket", library],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={"PATH": "/usr/bin:/bin", "HOME": str(folder), "LANG": "C.UTF-8"},
        )
        assert self.server.stdout.readline()
        self.program = folder / "gcloud"
        words = shlex.join(map(str, [*script, folder / "socket"]))
        self.program.write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        self.program.chmod(0o755)

    def close(self):
        self.server.communicate()


class Cloud:
    """Takes over a Cli: from here on, all that it starts is inside the namespace."""

    def __init__(self, cli, warm=None):
        for tool in ("ssh", "ssh-keygen", "curl", "nsenter"):
            require_tool(tool)
        gcloud = find_gcloud()
        self.cli = cli
        self.home = Path(cli.env["HOME"])
        folder = cli.folder.parent / "google"
        (folder / "bin").mkdir(parents=True)
        (folder / "bin/gcloud").symlink_to(warm.program if warm else gcloud)
        self.network = Network(folder, self.home, warm and warm.server.pid)
        self.google = Google(self.network)
        self.bucket = self.google.buckets["b"] = Bucket(REGION.upper())
        self.prefix = self.network.prefix(cli.folder)
        start_outside = cli.start
        cli.start = lambda *words, **options: start_outside(*words, prefix=self.prefix, **options)
        base = f"http://127.0.0.1:{API_PORT}"
        endpoints = {
            "TPU": "",
            "COMPUTE": "compute/v1/",
            "CLOUDRESOURCEMANAGER": "crm/",
            "CLOUDBILLING": "billing/",
            "OSLOGIN": "oslogin/",
            "STORAGE": "storage/v1/",
        }
        cli.env |= {
            f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{k}": f"{base}/{v}" for k, v in endpoints.items()
        }
        cli.env |= {
            "PATH": f"{folder}/bin:{cli.env['PATH']}",
            "CLOUDSDK_AUTH_ACCESS_TOKEN": "token-of-the-user",
            "CLOUDSDK_AUTH_TOKEN_HOST": f"{base}/token",
            "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
            "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        }
        if (python := gcloud.with_name("python3")).exists():
            cli.env["CLOUDSDK_PYTHON"] = str(python)
        self.configure("tpu-vm")

    def configure(self, route, **keys):
        cloud = {
            "project": PROJECT,
            "zones": [ZONE],
            "route": route,
            "accelerator": "v6e-1",
            "wait": "5m",
            "lifetime": "30m",
            "bucket": "none",
            "patience": "60s",
        }
        self.cli.write("tpu-run.json", json.dumps({"grace": 5, "cloud": cloud | keys}))

    def configure_spot(self, route="tpu-vm", **keys):
        self.configure(route, **{"bucket": BUCKET, "spot": True, "patience": "30s"} | keys)

    def trainer(self, steps, **params):
        """The arguments of a job whose every step depends on all before it."""
        shutil.copy(Path(__file__).with_name("trainer.py"), self.cli.folder)
        settings = (
            word for item in params.items() for word in ("--set", "env.{}={}".format(*item))
        )
        return "--steps", steps, *settings, "--", "python3", "-S", "trainer.py"

    def start_run(self, *arguments, run="run", **options):
        """On the CPU, since these VMs have no chips."""
        words = ["cloud", "run", "--yes", "--platform", "cpu", "--run-dir", run]
        return self.cli.start(*words, *arguments, **options)

    def run(self, *arguments, code=0, **options):
        return self.cli.finish(self.start_run(*arguments, **options), code)

    def up(self, **options):
        return self.cli("cloud", "up", "--yes", "--run-dir", "run", **options)

    def down(self, run="run", **options):
        return self.cli("cloud", "down", run, **options)

    def gcloud(self, *words):
        done = subprocess.run(
            [*self.prefix, "gcloud", *words, f"--project={PROJECT}", "--quiet"],
            env=self.cli.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
            check=False,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def wait_for_output(self, text, process, run="run"):
        log = self.cli.folder / run / "stdout.log"

        def has_come():
            assert process.poll() is None, process.stderr.read().decode()
            return log.exists() and text in log.read_text()

        wait_for(has_come, f"the job's {text!r}")

    def indices(self):
        """The hosts' indices in the bucket, by number."""
        with self.google.lock:
            found = {
                re.search(r"/index/(\d+)\.json", name): held
                for name, held in self.bucket.objects.items()
            }
        return {int(name[1]): json.loads(held[0]) for name, held in found.items() if name}

    def stored_step(self):
        """The newest that every host has wholly in the bucket."""
        steps = [
            {json.loads(save)["step"] for save in index["saves"]}
            for index in self.indices().values()
        ]
        return max(set.intersection(*steps) if steps else [], default=0)

    def another_machine(self, name="another"):
        """A Cli on the same network and account, with a home and a folder of its own."""
        (base := self.cli.folder.parent / name).mkdir()
        other = Cli(base)
        other.env = self.cli.env | {"HOME": other.env["HOME"]}
        other.started = self.cli.started
        start, prefix = other.start, self.network.prefix(other.folder)
        other.start = lambda *words, **options: start(*words, prefix=prefix, **options)
        return other

    def kill_controller(self):
        """Also one that has detached."""
        for lock in self.home.glob(".local/state/tpu-run/rentals/*/.lock"):
            for line in Path("/proc/locks").read_text().splitlines():
                _, kind, _, _, pid, file, *_ = line.split()
                if kind == "POSIX" and file.endswith(f":{lock.stat().st_ino}"):
                    os.kill(int(pid), signal.SIGKILL)
                    wait_for(lambda pid=pid: not is_alive(pid))

    def ledger(self, run="run"):
        return read_json(self.cli.folder / run / "cloud/ledger.json")

    def assert_clean(self, run="run"):
        """Google holds nothing, the dossier proves it, and the key is gone."""
        assert self.google.resources == {} and self.google.vms == {}
        self.cli("verify", run, "--require", "cleanup")
        assert not list(self.home.glob(".local/state/tpu-run/rentals/*"))

    def close(self):
        self.cli.close()
        self.kill_controller()
        self.google.close()
        self.network.close()
        assert not self.google.mistakes, "\n".join(self.google.mistakes)
