"""--keep, --on and --detach, and a tunnel: edit a line and run again on the same TPU."""

import contextlib
import json
import signal
import socket
import threading

import pytest

from harness import PATIENCE_S, read_json, wait_for

from .driver import BUCKET, CREATE, DELETE, REGION, ZONE
from .stand_in.storage_api import Bucket
from .test_bucket import start_paused
from .test_run import SAVES_ON_TERM

SCRIPT = """import {module}, os, pathlib
cache = pathlib.Path(os.environ["JAX_COMPILATION_CACHE_DIR"])
print(os.getcwd(), pathlib.Path("installed").read_text().split(), cache.exists())
"""


def on(cloud, place, *arguments, run="again", **options):
    words = ("cloud", "run", "--on", place, "--platform", "cpu", "--run-dir", run)
    return cloud.cli.start(*words, *arguments, **options)


@pytest.mark.parametrize("bucket", ["none", BUCKET])
def test_after_an_import_error_an_edit_runs_on_the_same_tpu(cloud, cli, google, bucket):
    cloud.configure("tpu-vm", bucket=bucket, patience="10s")
    setup = json.dumps(["echo once >> installed; mkdir -p ~/.cache/tpu-run/compile/jax"])
    job = ("--set", f"setup={setup}", "--set", "setup_inputs=[]", "--", "python3", "train.py")
    cli.write("train.py", SCRIPT.format(module="jsno"))
    first = cloud.run("--keep", "1h", *job, code=1)
    assert (
        "ModuleNotFoundError" in first.err
        and "cloud run --on run -- python3 train.py\n" in first.err
    )
    assert "may still be billing" in cli("stop", "run").err
    assert cli.claims()["cleanup"] == "pending"

    cli.write("train.py", SCRIPT.format(module="json"))
    asked = len(google.called("/v2/|/compute/"))
    assert cli.finish(on(cloud, "run", *job)).json["run_dir"] == "again"
    assert len(google.called("/v2/|/compute/")) == asked
    assert "/1 ['once'] True" in (cli.folder / "again/stdout.log").read_text()
    for run in ("run", "again"):
        cli("verify", run, "--require", "source")

    # The time that it stays counts from the last job's end, and no controller keeps it.
    cli.finish(on(cloud, "again", "--keep", "2s", *cli.job("sleep 4"), run="last"))
    assert google.vms
    wait_for(lambda: not google.vms, "the guard's delete", 20)
    assert google.called(DELETE) == []
    assert "is gone" in cli.finish(on(cloud, "run", run="late"), 1).err
    cloud.assert_clean()
    cloud.down("again")


def test_a_held_slice_serves_one_job_at_a_time_and_down_saves_it(cloud, cli, google):
    cloud.configure("queued", accelerator="v5p-16")
    cloud.up()
    cli.finish(on(cloud, "run", run="first"))
    process = on(cloud, "run", *cli.job(SAVES_ON_TERM))
    wait_for(lambda: cli("logs", "again", code=None).out.count("started") == 2)
    assert "is busy with" in cli.finish(on(cloud, "run", run="third"), 2).err
    process.kill()
    cli.finish(process, -signal.SIGKILL)
    assert "is busy with" in cli.finish(on(cloud, "run", run="third"), 2).err
    cloud.down()
    cloud.assert_clean()
    assert cli.status("again")["checkpoint_step"] == 7
    cli("verify", "again", "--require", "checkpoint")


def test_of_two_jobs_sent_together_the_later_is_refused(cloud, cli, google):
    cloud.up()
    google.buckets["slow"] = Bucket(REGION.upper())
    has_begun = threading.Event()
    google.before = lambda call: "/b/slow" in call.path and has_begun.wait(PATIENCE_S)
    later = on(cloud, "run", "--set", "cloud.bucket=gs://slow", run="later")
    wait_for(lambda: google.called("/b/slow"))
    first = on(cloud, "run", *cli.job(SAVES_ON_TERM))
    cloud.wait_for_output("started", first, "again")
    has_begun.set()
    assert "is busy with" in cli.finish(later, 2).err
    assert first.poll() is None


def test_a_guest_without_its_controller_is_paid_for(cloud, cli, google):
    cloud.configure_spot(patience="10s")
    cloud.run("--keep", "3s", *cli.job("true"))
    cli.finish(on(cloud, "run", "--detach", *cli.job("sleep 7")))
    cloud.kill_controller()
    wait_for(lambda: not google.vms, "the guard's delete")
    cloud.down()
    assert read_json(cli.run_dir / "cloud/usage.json")["paid_s"] > google.billed_s - 3


def test_on_an_expired_rental_leaves_the_next_controllers_ledger(cloud, cli, google):
    cloud.configure_spot(patience="10s")
    gate = cli.temp / "gate"
    job = cloud.trainer(4, PAUSE_AT=6, GATE=gate)
    address = cloud.run("--keep", "1s", *job).json["cloud"]["bucket"]
    wait_for(lambda: not google.vms, "the guard's delete")
    other = cloud.another_machine()
    process = other.start("cloud", "run", "--yes", "--resume", "--run-dir", address, "--steps", 8)
    wait_for(lambda: cloud.indices()[0]["attempt"] == 2)
    assert "is gone" in cli.finish(on(cloud, "run"), 1).err
    stored = cloud.bucket.content(f"{address.removeprefix('gs://b/')}/index/controller.json")
    assert len(json.loads(stored)["ledger"]["leases"]) == 2
    gate.touch()
    other.finish(process)
    assert google.resources == {}


def test_a_guest_that_is_preempted_resumes_on_a_rental_of_its_own(cloud, cli, google):
    cloud.configure_spot()
    cloud.up()
    gate = cli.temp / "gate"
    process = on(cloud, "run", *cloud.trainer(16, PAUSE_AT=10, GATE=gate))
    wait_for(lambda: cloud.stored_step() == 8)
    other = cloud.another_machine()
    resume = ("cloud", "run", "--yes", "--resume", "--run-dir", cloud.ledger("again")["address"])
    assert "its job is running" in other(*resume, code=2).err
    google.preempt()
    assert "is PREEMPTED" in cli.finish(process, 1).err
    cloud.assert_clean()
    assert cli.status("again")["status"] == "preempted"
    gate.touch()
    assert cli("cloud", "run", "--yes", "--resume", "--run-dir", "again").json["updates"] == 8
    cloud.assert_clean("again")


def test_a_stopped_run_resumes_on_its_kept_tpu_with_an_edit(cloud, cli, google):
    cloud.configure_spot()
    process, _ = start_paused(cloud, "--keep", "1h")
    process.send_signal(signal.SIGINT)
    assert "--resume --run-dir run --on run" in cli.finish(process, 130).err
    resume = ("cloud", "run", "--yes", "--resume", "--run-dir", "run")
    assert "add --on run" in cli(*resume, code=2).err
    cli.write("trainer.py", (cli.folder / "trainer.py").read_text() + "print('edited')")
    assert "edited" in cli(*resume, "--on", "run", "--allow-change", "source").err
    assert len(google.called(CREATE)) == 1
    cloud.down()
    cli("cloud", "fetch", "run", "--all")
    cli("verify", "run", "--require", "completed,checkpoint,cleanup")


def test_a_borrowed_tpu_is_never_deleted(cloud, cli, google):
    flags = [f"--zone={ZONE}", "--accelerator-type=v6e-1", "--version=v2-alpha-tpuv6e"]
    metadata = "--metadata=^;^ssh-keys=ada:ssh-ed25519 AAAA a,b;note=theirs"
    cloud.gcloud("compute", "tpus", "tpu-vm", "create", "mine", *flags, metadata)
    cli.write("tpu-run.json", json.dumps({"cloud": {"project": "test-project", "zones": [ZONE]}}))
    cli.refused("cloud", "run", "--on", "mien", saying="no TPU in us-east5-a")
    assert "yours to delete" in cli.finish(on(cloud, "mine")).err
    (node,) = google.resources.values()
    assert node["metadata"]["note"] == "theirs"
    assert node["metadata"]["ssh-keys"].startswith("ada:ssh-ed25519 AAAA a,b\ntpu-run:")
    asked = len(google.calls)
    cli("cloud", "ssh", "again", "--", "true")
    cli.finish(on(cloud, "mine", run="second"))
    assert len(google.calls) == asked

    bucket = ("--set", f"cloud.bucket={BUCKET}", "--detach")
    cli.finish(on(cloud, "mine", *bucket, *cli.job(SAVES_ON_TERM), run="third"))
    wait_for(lambda: "started" in cli("logs", "third").out)
    cloud.down("third")
    assert cli.status("third")["checkpoint_step"] == 7 == cloud.stored_step()
    assert "holds nothing" in cli("cloud", "audit").out
    assert node["state"] == "READY" and not google.called("DELETE /v2")


def test_ctrl_c_before_a_run_has_detached_cleans_up(cloud, cli, google):
    cloud.configure_spot()
    google.slow_zones = {ZONE}
    process = cloud.start_run("--detach")
    wait_for(lambda: google.resources)
    process.send_signal(signal.SIGINT)
    cli.finish(process, 130)
    cloud.assert_clean()


def test_down_ends_a_detached_run_without_an_error(cloud, cli):
    cloud.configure_spot()
    cloud.run("--detach", *cli.job(SAVES_ON_TERM))
    wait_for(lambda: "started" in cli("logs", "run").out)
    assert "another controller" not in cloud.down().err + cli.status()["reason"]
    cloud.assert_clean()


def test_a_run_that_lost_its_controller_is_not_forgotten(cloud, cli, google):
    cloud.configure_spot()
    cloud.run("--detach", *cli.job(SAVES_ON_TERM), run="runs/week")
    cloud.kill_controller()
    cli.launch(run="runs/later")
    assert "has no controller" in cli("status").err
    assert cli("cloud", "run", "--yes", "--resume", "--detach").json["run_dir"] == "runs/week"
    cloud.kill_controller()
    cli("stop", "runs/week")
    assert len(google.called(CREATE)) == 1
    cloud.assert_clean("runs/week")


def test_the_same_command_works_once_there_is_capacity(cloud, google):
    google.full_zones = {ZONE}
    assert "waits for capacity" in cloud.run(code=1).err
    google.full_zones = set()
    cloud.run()
    cloud.assert_clean()


def test_a_tunnel(cloud, cli, google):
    cloud.up()
    (vm,) = google.vms.values()
    (vm.home / "page").write_text("TensorBoard")
    serve = f"python3 -m http.server --bind {vm.address} 6006"
    cli.start("cloud", "ssh", "run", "--", "-L", f"7007:{vm.address}:6006", serve)

    def page():
        with cloud.network.socket() as line:
            if line.connect_ex(("127.0.0.1", 7007)) == 0:
                line.sendall(b"GET /page HTTP/1.0\r\n\r\n")
                with contextlib.suppress(ConnectionError):
                    return line.recv(4096, socket.MSG_WAITALL)
        return None

    assert wait_for(page).endswith(b"TensorBoard")
