"""The host keeps the run in a bucket, and any machine takes it from there."""

import json
import re
import shutil
import signal
import time

import pytest

from harness import contents, read_json, wait_for

from .driver import BUCKET, CREATE, DELETE, ZONE
from .stand_in.http import Refusal
from .stand_in.storage_api import Bucket, store

UPLOAD = "POST /upload/"
# What a framework does with its own client.
PUT = """put() {
  echo "$2" | curl -sf -o /dev/null -H 'Authorization: Bearer token-of-a-vm' --data-binary @- \\
    "$STORAGE_EMULATOR_HOST/upload/storage/v1/b/b/o?uploadType=media&name=${1#gs://b/}"
}
"""


@pytest.fixture(autouse=True)
def with_bucket(cloud):
    cloud.configure_spot()


def weights_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("weights"))


def start_paused(cloud, *arguments, steps=16):
    """At step 10, with step 8 in the bucket. Returns the process, and the file that lets it go on."""
    gate = cloud.cli.temp / "gate"
    process = cloud.start_run(
        *arguments, *cloud.trainer(steps, STEP_S=0.02, PAUSE_AT=10, GATE=gate)
    )
    cloud.wait_for_output("paused", process)
    wait_for(lambda: cloud.stored_step() == 8)
    return process, gate


def test_weights_come_home_only_on_request(cloud, cli, google):
    secret = "hf_0123456789abcdef"
    cli.env["HF_TOKEN"] = secret
    result = cloud.run("--set", "secrets=HF_TOKEN", *cloud.trainer(12))
    cloud.assert_clean()
    assert result.json["cloud"]["bucket"].startswith(f"{BUCKET}/run-")
    assert google.called(CREATE)[0].body["schedulingConfig"]["spot"] is True
    assert weights_in(cli.run_dir) == []
    claims = cli("verify", "run", "--json").json
    assert "stored elsewhere" in claims["claims"]["integrity"]["evidence"]
    assert claims["claims"]["checkpoint"]["status"] == "pending"
    cli.refused("launch", "--resume", "--run-dir", "run", "--steps", 16, saying="--checkpoint")

    cli("report", "run", "-o", "page.html")
    cli("publish", "run", "-o", "public")
    assert cli.status("public")["status"] == "completed"

    cli("cloud", "fetch", "run", "--checkpoint")
    assert weights_in(cli.run_dir) == ["checkpoints/step-12/weights"]
    assert cli("verify", "run", "--require", "checkpoint", "--json").json["id"] == claims["id"]
    cli("cloud", "fetch", "run", "--all")
    assert len(weights_in(cli.run_dir)) == 3
    cli.resume("--steps", 16)
    cli("verify", "run", "--require", "completed,checkpoint,cleanup")
    stored = b"".join(content for content, _ in cloud.bucket.objects.values())
    assert not any(text.encode() in stored for text in (secret, "PRIVATE KEY", "token-of-"))


def test_a_list_of_weights_vouches_for_nothing_else(cloud, cli):
    cloud.run(*cloud.trainer(4))
    listed = read_json(cli.run_dir / "elsewhere.json")
    sums = dict(
        line.split()[::-1] for line in (cli.run_dir / "SHA256SUMS").read_text().splitlines()
    )
    listed["files"]["stdout.log"] = {"sha256": sums["stdout.log"], "pieces": []}
    listed["files"]["checkpoints/step-4/state"]["sha256"] = "0" * 64
    (cli.run_dir / "stdout.log").unlink()
    cli.write("run/elsewhere.json", json.dumps(listed))
    said = cli("verify", "run", code=1).out
    assert "stdout.log (missing)" in said and "step-4/state (missing)" in said


@pytest.mark.parametrize(
    ("route", "accelerator"),
    [
        ("tpu-vm", "v6e-1"),
        ("flex-start", "v5p-16"),
        pytest.param("queued", "v5p-16", marks=pytest.mark.heavy),
    ],
)
def test_with_the_controller_killed_the_run_ends_by_itself(cloud, cli, google, route, accelerator):
    cloud.configure_spot(route, accelerator=accelerator)
    gate = cli.temp / "gate"
    address = cloud.run("--detach", *cloud.trainer(16, PAUSE_AT=1, GATE=gate)).json["bucket"]
    cloud.kill_controller()
    other = cloud.another_machine()
    wait_for(cloud.indices)
    assert other("status", address, "--json").json["status"] == "running"
    gate.touch()
    wait_for(lambda: not google.vms, "the guard's delete")
    assert google.called(DELETE) == [] and cloud.stored_step() == 16

    assert other("status", address, "--json").json["status"] == "completed"
    assert "training from step 0" in other("logs", address).out
    other("cloud", "fetch", address, "--checkpoint", "--run-dir", "copy")
    other("verify", "copy", "--require", "completed,checkpoint,source")
    # The first machine finds the same, and pays only for the time that it had.
    time.sleep(3)
    assert cli.status()["status"] == "completed"
    cloud.down()
    paid_s = read_json(cli.run_dir / "cloud/usage.json")["paid_s"]
    cloud.assert_clean()
    assert abs(paid_s - (google.called(DELETE, "guard")[-1].time - google.ready_at)) < 2.5
    other("cloud", "fetch", "copy")
    other("verify", "copy", "--require", "cleanup")


def test_odd_outputs_come_back_from_the_bucket(cloud, cli):
    body = """cd "$TPU_RUN_OUTPUT_DIR"; : > empty; echo a > 'a b%41#?*'; echo b > "$(printf 'bad\\377')"
      mkdir -p deep/er; for n in $(seq 150); do echo $n > deep/er/$n; done; ln -s /etc/passwd link
      echo true > run.sh; chmod +x run.sh; save 1"""
    address = cloud.run(*cli.job(body)).json["cloud"]["bucket"]
    other = cloud.another_machine()
    other("cloud", "fetch", address, "--run-dir", "run")
    assert contents(other.run_dir / "outputs") == contents(cli.run_dir / "outputs")
    assert (other.run_dir / "outputs/run.sh").stat().st_mode & 0o100
    other("verify", "run", "--require", "checkpoint,cleanup")
    other.refused("cloud", "fetch", BUCKET, saying="there is no run at")


def test_another_machine_resumes_it_and_only_one_does(cloud, cli, google):
    process, gate = start_paused(cloud)
    address = cloud.ledger()["address"]
    others = [cloud.another_machine(name) for name in ("second", "third")]
    resume = ("cloud", "run", "--yes", "--resume", "--run-dir", address)
    assert "another controller" in others[0](*resume, code=2).err
    # The first laptop sleeps through the preemption, and wakes when the run has gone on.
    process.send_signal(signal.SIGSTOP)
    google.preempt()
    rivals = [other.start(*resume) for other in others]
    wait_for(lambda: any(rival.poll() is not None for rival in rivals) and google.vms)
    process.send_signal(signal.SIGCONT)
    assert "another controller has taken over" in cli.finish(process, 1).err
    gate.touch()
    results = [other.finish(rival, None) for other, rival in zip(others, rivals, strict=True)]
    (winner,) = (result for result in results if result.code == 0)
    (loser,) = (result for result in results if result is not winner)
    assert "another controller" in loser.err
    assert len(google.called(CREATE)) == 2 and google.resources == {}
    assert (winner.json["updates"], winner.json["cloud"]["preemptions"]) == (8, 1)
    cli("cloud", "fetch", "run", "--checkpoint")
    cli("verify", "run", "--require", "completed,checkpoint,cleanup")


def test_down_from_another_machine_is_not_taken_for_a_preemption(cloud, cli, google):
    process, _ = start_paused(cloud)
    other = cloud.another_machine()
    assert "step 8 is safe" in other("cloud", "down", cloud.ledger()["address"], code=1).err
    assert "another controller has taken over" in cli.finish(process, 1).err
    assert len(google.called(CREATE)) == 1 and google.resources == {}
    (run,) = other("status", "--json").json["runs"]
    assert (run["status"], run["checkpoint_step"]) == ("crashed", 8)


@pytest.mark.parametrize("route", ["queued", "flex-start"])
def test_a_machine_that_its_owner_has_ended_is_not_requested_again(cloud, cli, google, route):
    cloud.configure_spot(route, spot=False)
    process, _ = start_paused(cloud)
    with google.lock:
        google.end_vms("")
        for path, resource in list(google.resources.items()):
            if "/nodes/" in path:
                del google.resources[path]
            elif "/queuedResources/" in path:
                resource["state"] = {"state": "SUSPENDED", "stateInitiator": "USER"}
            elif "/instances/" in path:
                resource["status"] = "TERMINATED"
    assert "someone has deleted it or stopped it" in cli.finish(process, 1).err
    assert len(google.called(CREATE)) == 1
    cloud.assert_clean()


def test_down_says_what_it_could_not_save(cloud, cli, google):
    cloud.configure_spot(patience="3s")
    process, _ = start_paused(cloud)
    process.kill()
    cli.finish(process, -signal.SIGKILL)
    (vm,) = google.vms.values()
    vm.power_off()
    said = cloud.down(code=1).err
    assert "step 8 is safe" in said and "last uploaded at" in said
    assert read_json(cli.run_dir / "run.json")["cause"] == "machine_deleted"
    cloud.assert_clean()


def test_a_fetch_never_replaces_what_was_trained_at_home(cloud, cli):
    address = cloud.run(*cloud.trainer(4)).json["cloud"]["bucket"]
    behind, other = cloud.another_machine("behind"), cloud.another_machine()
    behind("cloud", "fetch", address, "--run-dir", "run")
    cli("cloud", "fetch", "run", "--checkpoint")
    cli.resume("--steps", 12)
    other("cloud", "run", "--yes", "--resume", "--run-dir", address, "--steps", 8)
    before = contents(cli.run_dir)
    cli.refused("cloud", "fetch", "run", saying="gone on without attempt 2")
    assert contents(cli.run_dir) == before
    assert behind("cloud", "fetch", "run", "--json").json["checkpoint_step"] == 8


def test_weights_that_were_fetched_outlast_their_pruning(cloud, cli):
    process, gate = start_paused(cloud, "--set", "checkpoints.keep=1")
    other = cloud.another_machine()
    other("cloud", "fetch", cloud.ledger()["address"], "--checkpoint", "--run-dir", "run")
    weights = (other.run_dir / "checkpoints/step-8/weights").read_bytes()
    gate.touch()
    cli.finish(process)
    assert "run.kept" in other("status", "run").err
    (kept,) = other.folder.glob("run.kept/*/checkpoints/step-8/weights")
    assert kept.read_bytes() == weights
    other("verify", "run", "--require", "completed")


def test_a_job_that_fills_the_disk_is_uploaded_all_the_same(cloud, cli, google):
    google.disk_size = "400m"
    gate = cli.temp / "gate"
    job = cli.job(
        f"""await -e {gate}
        head -c 3000000 /dev/urandom > "$TPU_RUN_OUTPUT_DIR/result"; save 1; sleep 1
        cat /dev/zero > ~/filler"""
    )
    cloud.run("--detach", *job)
    cloud.kill_controller()
    gate.touch()
    wait_for(lambda: not google.vms, "the guard's delete", 30)
    assert cloud.indices()[0]["is_final"] and cloud.stored_step() == 1


@pytest.mark.parametrize(
    ("keys", "saying"),
    [
        ({"cloud.bucket": "gs://missing/runs"}, "gs://missing does not exist"),
        ({"cloud.bucket": "gs://theirs"}, "storage.buckets.get"),
        ({"cloud.bucket": "gs://read-only/runs"}, "cannot write gs://read-only/runs"),
        ({"cloud.bucket": "gs://archive/runs"}, "no retention policy"),
        ({"cloud.bucket": "gs://far/runs"}, "is in europe-west4"),
        ({"cloud.bucket": "gs://wide/runs"}, "cloud.allow_egress"),
        ({"cloud.zones": f'["{ZONE}", "us-central1-a"]'}, "and us-central1-a is charged"),
        ({"inputs": "gs://far/data"}, "is in europe-west4"),
        ({"checkpoints.dir": "gs://far/{run_id}"}, "is in europe-west4"),
        ({"cloud.bucket": "my-bucket"}, "it looks like gs://"),
        ({"cloud.bucket": "gs://b/runs[1]"}, "it looks like gs://"),
    ],
)
def test_a_bad_bucket_is_refused_before_anything_is_rented(cloud, cli, google, keys, saying):
    google.buckets |= {
        "theirs": Bucket("US-EAST5", rights={"user": ""}),
        "read-only": Bucket("US-EAST5", rights={"user": "read"}),
        "far": Bucket("EUROPE-WEST4"),
        "wide": Bucket("US"),
        "archive": Bucket("US-EAST5", settings={"retentionPolicy": {"retentionPeriod": "60"}}),
    }
    (setting,) = (f"{key}={value}" for key, value in keys.items())
    cli.refused("cloud", "run", "--yes", "--set", setting, saying=saying)
    assert not google.called(CREATE) and not cloud.bucket.objects


def test_egress_can_be_allowed(cloud):
    cloud.bucket.location = "US"
    assert "charged as egress" in cloud.run("--set", "cloud.allow_egress=true").err


def test_soft_delete_is_named_before_it_costs_anything(cloud):
    cloud.bucket.settings = {"softDeletePolicy": {"retentionDurationSeconds": "604800"}}
    assert "update gs://b --clear-soft-delete" in cloud.run().err


def test_no_job_starts_unless_the_vm_may_write(cloud, cli):
    cloud.bucket.rights["vm"] = "read"
    result = cloud.run("--set", 'setup=["echo ran"]', *cli.job("echo ran"), code=1)
    assert "HTTP 403" in result.err and "cloud.service_account" in result.err
    assert "ran" not in re.findall(r"\w+", result.err)
    cloud.assert_clean()


def test_a_failing_bucket_is_retried_and_the_only_copy_stays(cloud, cli, google):
    process, gate = start_paused(cloud)
    google.fail(UPLOAD, Refusal(503), actor="vm")
    process.kill()
    gate.touch()
    (vm,) = google.vms.values()
    wait_for(lambda: any(vm.home.glob(".tpu-run/runs/*/*/completed")))
    # Well past the time after which a run that is safe would have ended its rental.
    time.sleep(6)
    assert google.vms and cloud.stored_step() == 8
    google.faults.clear()
    wait_for(lambda: not google.vms, "the guard's delete")
    cloud.down()
    cli("cloud", "fetch", "run", "--checkpoint")
    cli("verify", "run", "--require", "completed,checkpoint,cleanup")


def test_what_the_bucket_will_not_take_comes_home_before_the_delete(cloud, cli, google):
    cloud.configure_spot(patience="5s")
    process, gate = start_paused(cloud)
    cloud.bucket.rights["vm"] = "read"
    gate.touch()
    assert "weights that it lacks come home" in cli.finish(process).err
    assert {f"checkpoints/step-{n}/weights" for n in (8, 12, 16)} - {*weights_in(cli.run_dir)} == {
        "checkpoints/step-8/weights"
    }
    cli("verify", "run", "--require", "completed,checkpoint,cleanup")


def test_a_failing_bucket_does_not_prolong_keep(cloud, cli, google):
    cloud.configure_spot(patience="5s")
    process, gate = start_paused(cloud, "--keep", "2s")
    cloud.bucket.rights["vm"] = "read"
    gate.touch()
    assert "weights that it lacks come home" in cli.finish(process).err
    wait_for(lambda: not google.vms, "the guard's delete", 20)


def test_an_upload_that_arrives_damaged_is_made_again(cloud, cli, google):
    def garble(call):
        call.content = call.content[:-1] + b"?"
        return google.dispatch(call)

    process, gate = start_paused(cloud)
    google.fail(UPLOAD, garble, times=3, actor="vm")
    gate.touch()
    cli.finish(process)
    cli("cloud", "fetch", "run", "--all")
    cli("verify", "run", "--require", "checkpoint")


def test_with_nobody_there_the_host_stops_the_job_before_the_lifetime_ends(cloud, cli, google):
    cloud.configure_spot(lifetime="18s")
    process, _ = start_paused(cloud, "--set", "grace=3")
    process.kill()
    wait_for(lambda: not google.vms, "the guard's delete")
    assert (cli.status()["status"], cli.status()["checkpoint_step"]) == ("stopped", 10)
    resume = ("cloud", "run", "--yes", "--resume", "--run-dir", "run")
    assert "too little is left of its lifetime" in cli(*resume, code=2).err
    (cli.temp / "gate").touch()
    shutil.copy("/dev/null", cli.folder / "trainer.py")
    assert cli(*resume, "--set", "cloud.lifetime=5m").json["updates"] == 6
    cloud.assert_clean()


def test_the_bucket_keeps_no_more_than_the_run_does(cloud, cli):
    cloud.run("--set", "checkpoints.keep=1", *cloud.trainer(24, STEP_S=0.1))
    sizes = [int(name.rpartition("-")[2]) for name in cloud.bucket.objects if "/pieces/" in name]
    assert sizes.count(100_000) == 1


def test_inputs_in_a_bucket_are_recorded_without_a_download(cloud, cli, google):
    store(google, "b", "data/a", b"one")
    store(google, "b", "data-other", b"not part of it")
    for number in range(300):
        store(google, "b", f"data-raw/{number}", b"")
    table = store(google, "b", "table.csv", b"1,2")
    inputs = ("--set", 'inputs=["gs://b/data/", "gs://b/table.csv"]')
    cloud.run("--keep", "5m", *inputs, *cloud.trainer(4))
    stamp = read_json(cli.run_dir / "run.json")["inputs"]["gs://b/table.csv"]["stamp"]
    assert table["generation"] in stamp and table["crc32c"] in stamp
    assert not google.called("GET .*/o/(data|table)", "vm")
    assert not any("pageToken" in call.query for call in google.called("GET", "vm"))
    resume = ("cloud", "run", "--on", "run", "--resume", "--run-dir", "run", "--steps")
    store(google, "b", "data/a", b"one")
    store(google, "b", "data-other", b"changed")
    store(google, "b", "data/folder/", b"")
    cli(*resume, 8)
    store(google, "b", "data/a", b"two")
    assert "gs://b/data/ (changed)" in cli(*resume, 12, code=1).err
    missing = ("--set", "inputs=gs://b/none", "--platform", "cpu")
    cli.refused("cloud", "run", "--on", "run", *missing, saying="gs://b/none does not exist")


def test_an_encrypted_bucket_shows_a_changed_input_and_is_swept(cloud, cli, google):
    cloud.bucket.is_encrypted = True
    store(google, "b", "data/a", b"one")
    settings = ("--set", "inputs=gs://b/data", "--set", "checkpoints.keep=1")
    cloud.run("--keep", "5m", *settings, *cloud.trainer(4))
    resume = ("cloud", "run", "--on", "run", "--resume", "--run-dir", "run", "--steps")
    cli(*resume, 8)
    assert sum(name.endswith("-100000") for name in cloud.bucket.objects) == 1
    store(google, "b", "data/a", b"two")
    assert "gs://b/data (changed)" in cli(*resume, 12, code=1).err


def test_a_half_written_save_in_a_bucket_is_never_vouched_for_later(cloud, cli, google):
    """Attempt 1 leaves half of 137. Attempt 2 passes that step, and leaves half of 200."""
    job = cli.job(
        PUT
        + f"""at=$TPU_RUN_CHECKPOINT_DIR; echo "from $TPU_RUN_RESUME_FROM"
        echo >> {cli.temp}/attempts
        case $(wc -l < {cli.temp}/attempts) in
          1) put $at/step-100/a w; progress 101; put $at/step-137/a half ;;
          2) progress 138; put $at/step-200/a half ;;
          *) exit ;;
        esac
        sleep 2; echo "waiting $(wc -l < {cli.temp}/attempts)"; sleep 600"""
    )
    keys = '{"layout": "numbered", "dir": "gs://b/ckpt/{run_id}"}'
    process = cloud.start_run("--set", f"checkpoints={keys}", *job)
    for attempt in (1, 2):
        cloud.wait_for_output(f"waiting {attempt}", process)
        google.preempt()
    assert cli.finish(process).json["checkpoint_step"] == 100
    assert re.search(r"from gs://.*/step-100\n", (cli.run_dir / "stdout.log").read_text())


def test_a_new_run_refuses_a_folder_with_another_runs_saves(cloud, cli, google):
    store(google, "b", "ckpt/5000/commit_success.txt", b"")
    keys = '{"layout": "orbax", "dir": "gs://b/ckpt"}'
    result = cloud.run("--set", f"checkpoints={keys}", *cli.job("true"), code=1)
    assert "another run's save, gs://b/ckpt/5000" in result.err
    cloud.assert_clean()


@pytest.mark.parametrize("accelerator", ["v6e-1", "v5p-16"])
def test_checkpoints_that_the_job_writes_to_a_bucket(cloud, cli, google, accelerator):
    """As Orbax does there: in place, then the marker, and pruning those before."""
    cloud.configure_spot(accelerator=accelerator)
    job = cli.job(
        PUT
        + """orbax() { put $1/_CHECKPOINT_METADATA {}; put $1/shard-$TPU_RUN_HOST_INDEX $1; }
        at=$TPU_RUN_CHECKPOINT_DIR; echo "from $TPU_RUN_RESUME_FROM"
        [ $TPU_RUN_HOST_INDEX = 0 ] || { [ -n "$TPU_RUN_RESUME_FROM" ] || sleep 600; exit; }
        if [ -z "$TPU_RUN_RESUME_FROM" ]; then
          orbax $at/2; put $at/2/commit_success.txt; orbax $at/4; sleep 600
        fi
        orbax $at/8; put $at/8/commit_success.txt"""
    )
    keys = '{"layout": "orbax", "dir": "gs://b/ckpt/{run_id}"}'
    process = cloud.start_run("--set", f"checkpoints={keys}", *job)
    wait_for(lambda: any('"step":2' in str(index["saves"]) for index in cloud.indices().values()))
    folder = f"ckpt/{read_json(cli.run_dir / 'run.json')['run_id']}"
    process.send_signal(signal.SIGSTOP)
    google.preempt()
    # Its last act, which nobody saw: finishing step 4, pruning step 2, and beginning step 6.
    store(google, "b", f"{folder}/4/commit_success.txt", b"")
    store(google, "b", f"{folder}/6/_CHECKPOINT_METADATA", b"{}")
    del cloud.bucket.objects[f"{folder}/2/shard-0"]
    process.send_signal(signal.SIGCONT)
    assert cli.finish(process).json["checkpoint_step"] == 8
    said = (cli.run_dir / "stdout.log").read_text()
    assert said.count(f"from gs://b/{folder}/4\n") == (1 if accelerator == "v6e-1" else 2)
    assert f"stored elsewhere, at gs://b/{folder}/8" in cli("verify", "run").out
    assert not any("/ckpt/" in call.path for call in google.called("GET", "vm"))
    cloud.assert_clean()


def test_a_script_reports_its_own_saves_in_a_bucket(cloud, cli):
    script = (
        "import tpu_run; tpu_run.saved(3, tpu_run.checkpoint_dir + '/3.pt'); tpu_run.save(4, {})"
    )
    job = cli.job(f'{PUT}put $TPU_RUN_CHECKPOINT_DIR/3.pt w; python3 -c "{script}"')
    result = cloud.run("--set", "checkpoints.dir=gs://b/ckpt", *job, code=1)
    assert "tpu_run.save writes to a disk" in result.err
    state = read_json(cli.run_dir / "checkpoint.json")["state"]
    assert state["objects"]["3.pt"]["crc32c"] == cloud.bucket.objects["ckpt/3.pt"][1]["crc32c"]


@pytest.mark.parametrize("unfinished", ["4/", "4/state/d/0"])
def test_a_reported_save_that_is_only_begun_does_not_count(cloud, cli, google, unfinished):
    """Orbax's newer interface writes its metadata last, and some clients write a folder first."""
    for name in ("2/state/_CHECKPOINT_METADATA", "2/state/commit_success.txt", unfinished):
        store(google, "b", f"ckpt/{name}", b"")
    at_work = json.dumps(not unfinished.endswith("/"))
    job = cli.job(
        f"""saved 2 2; emit '{{"event":"checkpoint","step":4,"path":"4","orbax_at_work":{at_work}}}'"""
    )
    assert cloud.run("--set", "checkpoints.dir=gs://b/ckpt", *job).json["checkpoint_step"] == 2


def test_a_passing_refusal_repeats_only_that_request(cloud, cli, google):
    process, gate = start_paused(cloud)
    google.fail("GET /download/.*/pieces/", Refusal(503), times=1, actor="vm")
    google.preempt()
    gate.touch()
    assert cli.finish(process).json["updates"] == 8
    fetched = [call.path for call in google.called("GET /download/.*/pieces/", "vm")]
    assert len(fetched) == len(set(fetched)) + 1 > 2


def test_an_index_that_is_replaced_while_it_is_read_is_not_taken_for_missing(cloud, cli, google):
    process, gate = start_paused(cloud)
    google.fail("GET /download/.*/index/0.json", Refusal(404), times=1)
    google.preempt()
    gate.touch()
    assert cli.finish(process).json["updates"] == 8
