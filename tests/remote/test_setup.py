"""`setup`: once for each content, with its log in the dossier."""

import json
import shutil
import sys

from remote_checks import assert_mirrored

from harness import read_json, wait_for

COUNTED = "echo run >> ~/setups; echo installing"


def configure(cli, **settings):
    cli.write("tpu-run.json", json.dumps({"source": ["."], "command": ["true"], **settings}))


def setups(host):
    return len((host.home / "setups").read_text().split())


def test_it_runs_once_for_each_content(cli, host, ssh):
    cli.write("train.py", "1")
    configure(cli, setup=[COUNTED])
    assert "setup on host0: installing" in cli.launch(*ssh, run="a").err
    cli.launch(*ssh, run="b")
    assert setups(host) == 1
    assert (cli.folder / "b/setup.log").read_text() == f"$ {COUNTED}\ninstalling\n"
    cli.write("train.py", "2")
    cli.launch(*ssh, run="c")
    configure(cli, setup=[COUNTED, "true"])
    cli.launch(*ssh, run="d")
    assert setups(host) == 3


def test_it_runs_again_in_a_working_folder_that_was_deleted(cli, host, ssh):
    configure(cli, setup=[COUNTED])
    cli.launch(*ssh, run="a")
    shutil.rmtree(next(host.home.glob(".tpu-run/work/*/1")))
    cli.launch(*ssh, run="b")
    assert setups(host) == 2


def test_setup_inputs_narrow_the_content(cli, host, ssh):
    configure(cli, setup=[COUNTED], setup_inputs=["requirements*.txt"])
    cli.write("requirements.txt", "a")
    counts = []
    for number, edited in enumerate(["train.py", "train.py", "requirements.txt"]):
        cli.write(edited, str(number))
        cli.launch(*ssh, run=f"run{number}")
        counts.append(setups(host))
    assert counts == [1, 1, 2]


def test_the_job_finds_what_setup_put_in_the_virtual_environment(cli, ssh):
    configure(
        cli, setup=["mkdir -p .venv/bin; cp /bin/echo .venv/bin/tool"], command=["tool", "hi"]
    )
    cli.launch(*ssh)
    assert (cli.run_dir / "stdout.log").read_text() == "hi\n"


def test_a_failed_setup_leaves_its_log_and_nothing_running(cli, host, ssh):
    configure(cli, setup=["sleep 1000 & echo no such package; exit 7", "touch ~/went-on"])
    result = cli.launch(*ssh, code=1)
    assert "host0: setup failed with code 7: no such package" in result.err
    assert "no such package" in (cli.run_dir / "setup.log").read_text()
    assert read_json(cli.run_dir / "run.json")["cause"] == "setup_failed"
    assert cli.claims()["completed"] == "failed"
    wait_for(host.is_idle)
    assert not host.processes("sleep 1000") and not (host.home / "went-on").exists()
    configure(cli, setup=["true"])
    cli.launch(*ssh)
    assert cli.claims()["integrity"] == "proven"


def test_a_setup_that_hangs_is_ended(cli, host, ssh):
    configure(cli, setup=["sleep 1000"], setup_timeout=0.2)
    assert "setup took more than" in cli.launch(*ssh, code=1).err
    assert not host.processes("sleep 1000")


def test_a_run_can_be_stopped_during_setup(cli, host, ssh):
    configure(cli, setup=["touch ~/paused; sleep 1000"], command=["touch", "ran"])
    launcher = cli.start_launch(*ssh)
    wait_for((host.home / "paused").exists)
    assert cli.status()["status"] == "running"
    cli("stop", "run")
    assert "stopped before the job started" in cli.finish(launcher, 1).err
    assert not host.processes("sleep 1000") and not list(host.home.rglob("ran"))
    assert cli.status()["status"] == "stopped"


def test_a_setup_that_edits_the_source_is_refused(cli, ssh):
    cli.write("uv.lock", "old")
    configure(cli, setup=["echo new > uv.lock"])
    cli.refused("launch", "--platform", "cpu", *ssh, saying="uv.lock (changed)")


def test_the_jax_worker_brings_its_own_python(cli, host, ssh):
    # The network has no way out, so this uv hands over the tests' own Python, which has JAX.
    host.program("python3", "#!/bin/sh\necho too old >&2; exit 1")
    host.program(
        "uv",
        '#!/bin/sh\necho "$*" >> ~/uv-calls; mkdir -p .venv/bin\n'
        f"printf '#!/bin/sh\\nexec {sys.executable} \"$@\"' > .venv/bin/python3; chmod +x .venv/bin/*",
    )
    cli.launch(*ssh, "--worker", "jax")
    assert_mirrored(cli, host)
    packages = read_json(cli.run_dir / "environment.json")["packages"]
    made, installed = (host.home / "uv-calls").read_text().splitlines()
    assert made.startswith("venv") and installed.endswith(f" jax=={packages['jax']}")
    cli("launch", "--platform", "tpu", *ssh, "--set", "env.TPU_SKIP_MDS_QUERY=1", code=1)
    assert "jax[tpu]==" in (host.home / "uv-calls").read_text()
