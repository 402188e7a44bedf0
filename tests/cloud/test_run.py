"""Rent, run, fetch, delete, prove."""

import json
import shutil
import signal

import pytest

from harness import contents, read_json, wait_for

from .driver import CREATE, DELETE, NEXT_ZONE, ZONE
from .stand_in.iap import start_relay
from .stand_in.project_api import OS_LOGIN_USER

SAVES_ON_TERM = "trap 'save 7; exit 0' TERM; echo started; while :; do sleep 0.05; done"


def test_a_run(cloud, cli, google, route):
    secret = "hf_0123456789abcdef"
    google.project_metadata["note"] = "private to the project"
    in_the_ledger = []

    def look_at_ledger(call):
        if call.matches(CREATE):
            in_the_ledger.extend(r["name"] for r in cloud.ledger()["leases"][0]["resources"])

    google.before = look_at_ledger
    job = cli.job('echo "$HF_TOKEN" | tr a-z A-Z; progress 1; save 1')
    result = cloud.run("--steps", 1, "--set", "secrets=HF_TOKEN", *job, env={"HF_TOKEN": secret})
    cloud.assert_clean()
    cli("verify", "run", "--require", "completed,checkpoint,source")
    assert secret.upper() in (cli.run_dir / "stdout.log").read_text()
    (create,) = google.called(CREATE)
    assert in_the_ledger and in_the_ledger[0] in str(create)
    assert result.json["status"] == "completed" and result.json["cloud"]["cleanup"] == "proven"
    assert 0 < result.json["cloud"]["estimated_cost_usd"] < 0.2

    calls = [
        json.loads(line) for line in (cli.run_dir / "cloud/calls.jsonl").read_text().splitlines()
    ]
    assert [call["call"] for call in calls] == list(range(1, len(calls) + 1))
    for resource in read_json(cli.run_dir / "cloud/cleanup.json")["resources"]:
        last = calls[resource["proof"][-1] - 1]
        assert last["ok"] and "list" in last["command"]
    kept = b"".join(contents(cli.run_dir).values()).decode() + str(google.calls)
    assert not any(
        text in kept
        for text in (secret, "PRIVATE KEY", "private to the", "private-to-the", "token-of-")
    )
    assert "ssh-keys" not in google.project_metadata

    before, asked = contents(cli.run_dir), len(google.calls)
    cloud.down()
    assert (contents(cli.run_dir), len(google.calls)) == (before, asked)


def test_a_slice(cloud, cli, route):
    cloud.configure(route, accelerator="v5p-16")
    cloud.run(*cli.job('echo "host $TPU_RUN_HOST_INDEX of $TPU_RUN_HOST_COUNT in $HOME"'))
    cloud.assert_clean()
    said = [(cli.run_dir / f"hosts/{n}/stdout.log").read_text().split(" in ") for n in (0, 1)]
    assert [what for what, _ in said] == ["host 0 of 2", "host 1 of 2"] and said[0][1] != said[1][1]


def test_a_failed_jobs_evidence_is_home_and_verified_before_the_delete(cloud, cli, google, route):
    home = {}
    google.before = lambda call: (
        call.matches(DELETE) and call.actor == "user" and home.update(contents(cli.run_dir))
    )
    job = cli.job(
        'save 3; echo partial > "$TPU_RUN_OUTPUT_DIR/notes"; echo ImportError >&2; exit 5'
    )
    result = cloud.run(*job, code=1)
    assert "error: failed:" in result.err
    cloud.assert_clean()
    for path, data in home.items():
        if path.parts[0] != "cloud":
            cli.write(f"as-it-was/{path}", data)
    cli("verify", "as-it-was", "--require", "checkpoint")
    assert read_json(cli.folder / "as-it-was/run.json")["returncode"] == 5
    assert (cli.folder / "as-it-was/outputs/notes").read_text() == "partial\n"


def test_a_failed_setup_deletes_the_machine(cloud, cli):
    cloud.run("--set", 'setup=["echo no such package; exit 9"]', *cli.job("true"), code=1)
    cloud.assert_clean()
    assert "no such package" in (cli.run_dir / "setup.log").read_text()


def test_zones_are_tried_in_order_and_one_at_a_time(cloud, google, route):
    cloud.configure(route, zones=[ZONE, NEXT_ZONE])
    google.full_zones = {ZONE}
    overlap = []
    google.before = lambda call: (
        call.matches(CREATE)
        and NEXT_ZONE in call.path
        and overlap.extend(p for p in google.resources if p.endswith("-1"))
    )
    assert "no more capacity" in cloud.run().err
    cloud.assert_clean()
    assert [ZONE in call.path for call in google.called(CREATE)] == [True, False] and not overlap


def test_wait_bounds_a_request(cloud, cli, google, route):
    cloud.configure(route, wait="6s")
    google.slow_zones = {ZONE}
    result = cloud.run(code=1)
    assert "no v6e-1 was to be had" in result.err and "waited; nothing paid" in result.err
    cloud.assert_clean()
    assert cli.status()["status"] == "failed"


def test_the_job_is_stopped_in_time_to_save_and_come_home(cloud, cli, google):
    cloud.configure("tpu-vm", lifetime="30s")
    result = cloud.run("--set", "grace=10", *cli.job(SAVES_ON_TERM), code=1)
    assert "the lifetime is nearly over" in result.err and result.json["checkpoint_step"] == 7
    cloud.assert_clean()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_a_signal_during_the_job_saves_and_cleans_up(cloud, cli, number):
    process = cloud.start_run(*cli.job(SAVES_ON_TERM))
    cloud.wait_for_output("started", process)
    process.send_signal(number)
    result = cli.finish(process, 128 + number)
    assert result.json["checkpoint_step"] == 7
    assert f"error: stopped by {number.name}\n" in result.err
    cloud.assert_clean()
    hints = cli("verify", "run").out
    assert "tpu-run cloud run --config" in hints and "tpu-run launch" not in hints


def test_down_takes_over_from_a_living_controller(cloud, cli):
    process = cloud.start_run(*cli.job(SAVES_ON_TERM))
    cloud.wait_for_output("started", process)
    cloud.down()
    cli.finish(process, 128 + signal.SIGTERM)
    cloud.assert_clean()
    assert cli.status()["checkpoint_step"] == 7


def test_fetch_and_down_after_the_controller_died(cloud, cli, google):
    process = cloud.start_run(
        *cli.job(f"echo first; await -e $HOME/go; echo later; {SAVES_ON_TERM}")
    )
    cloud.wait_for_output("first", process)
    process.kill()
    cli.finish(process, -signal.SIGKILL)
    cli("cloud", "ssh", "run", "--", "touch go")
    wait_for(
        lambda: (
            cli("cloud", "fetch", "run") and "started" in (cli.run_dir / "stdout.log").read_text()
        )
    )
    assert google.vms
    cloud.down()
    cloud.assert_clean()
    assert (cli.status()["status"], cli.status()["checkpoint_step"]) == ("stopped", 7)


def test_a_machine_that_vanishes_under_the_job(cloud, cli, google, route):
    process = cloud.start_run(*cli.job("save 2; echo started; sleep 600"))
    cloud.wait_for_output("started", process)
    with google.lock:
        google.end_vms("")
        for path, resource in list(google.resources.items()):
            if "/instances/" in path:
                del google.resources[path]
            if "/nodes/" in path:
                resource["state"] = "PREEMPTED"
    if route == "flex-start":
        google.advance(1800)
    assert "was lost while it had the job" in cli.finish(process, 1).err
    cloud.assert_clean()
    assert (
        cli.status()["status"] == "crashed"
        and "started" in (cli.run_dir / "stdout.log").read_text()
    )


def test_up_ssh_audit_and_down(cloud, cli, google, route):
    cloud.configure(route, accelerator="v5p-16", price_per_hour=10)
    cloud.up()
    homes = [cli("cloud", "ssh", "run", "--host", n, "--", "pwd").out.strip() for n in (0, 1)]
    assert homes == [str(vm.home) for vm in google.vms.values()]
    cli("cloud", "ssh", "run", "--", "exit 7", code=7)
    cli.refused("cloud", "ssh", "run", "--host", 2, saying="from 0 to 1")
    cli.refused("cloud", "up", "--yes", "--run-dir", "run", saying="already holds a rental")
    held = cli("cloud", "audit", "--json").json["resources"]
    assert sum(resource["price_per_hour"] or 0 for resource in held) == 10
    assert {r["name"] for r in held} == {path.rpartition("/")[2] for path in google.resources}
    (ends_at,) = {r["ends_at"] for r in held} - {None}
    assert ends_at == pytest.approx(google.ready_at + 1800, abs=10)
    assert {r["run_dir"] for r in held} == {"run"}
    shown = cli("cloud", "audit")
    assert " (in 29m" in shown.out and "tpu-run cloud down run" in shown.err
    cloud.down()
    cloud.assert_clean()
    cli.refused("cloud", "ssh", "run", saying="has ended")


def test_down_by_id_any_number_of_times(cloud, cli, google):
    cloud.up()
    rental = cloud.ledger()["id"]
    cloud.down(rental)
    before, asked = contents(cli.run_dir), len(google.calls)
    assert "nothing is left" in cloud.down(rental).out
    assert contents(cli.run_dir) == before
    cloud.assert_clean()
    shutil.rmtree(cli.run_dir)
    assert "nothing is left" in cloud.down(rental).out and len(google.calls) == asked
    cli.refused("cloud", "down", "0" * 12, saying="no rental is on record")


def test_the_users_shared_ssh_connections_are_not_used(cloud):
    (ssh := cloud.home / ".ssh").mkdir()
    (ssh / "config").write_text("ControlMaster auto\nControlPath ~/.ssh/%h\nControlPersist 20\n")
    (ssh / "config").chmod(0o600)
    cloud.up()
    assert [path.name for path in ssh.iterdir()] == ["config"]


def test_a_node_whose_repair_has_failed_is_not_waited_for(cloud, cli, google):
    process = cloud.start_run(*cli.job(SAVES_ON_TERM))
    cloud.wait_for_output("started", process)
    with google.lock:
        (node,) = google.resources.values()
        node["state"] = "UNKNOWN"
        google.end_vms("")
    assert "it is UNKNOWN" in cli.finish(process, 1).err
    cloud.assert_clean()


def test_a_wrong_host_key_is_refused_at_first_contact(cloud, cli, google, route):
    google.publishes_wrong_key = True
    assert "a host key other than the one it published" in cloud.run(code=1).err
    cloud.assert_clean()
    logs = list(cloud.network.folder.glob("*/sshd.log"))
    assert logs and not any("Accepted" in log.read_text() for log in logs)


def test_hidden_host_keys_need_an_explicit_choice(cloud, cli, google):
    google.hides_guest_attributes = True
    cli.refused("cloud", "run", "--yes", saying="trust-first-use")
    assert "were not verified" in cloud.run("--set", "cloud.host_keys=trust-first-use").err
    cloud.assert_clean()


def test_os_login(cloud, cli, google, route):
    google.project_metadata["enable-oslogin"] = "1" if route == "queued" else "TRUE"
    cloud.run(*cli.job("id -un"), env={"CLOUDSDK_CORE_ACCOUNT": "ada@example.com"})
    assert (cli.run_dir / "stdout.log").read_text().strip() == OS_LOGIN_USER
    (imported,) = google.called("importSshPublicKey")
    assert imported.body["expirationTimeUsec"]
    cloud.assert_clean()


@pytest.mark.parametrize("route", ["tpu-vm", "flex-start"])
def test_iap(cloud, cli, google, route):
    certificate, tunnels = start_relay(google)
    cli.env["CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE"] = str(certificate)
    cloud.configure(route, iap=True)
    cloud.run("--keep", "10m")
    made = len(tunnels)
    cli("cloud", "ssh", "run", "--", "true")
    assert 0 < made < len(tunnels)
    cloud.down()
    cloud.assert_clean()
    asked = json.dumps([call.body for call in google.calls])
    assert 'accessConfigs": [{' not in asked and '"enableExternalIps": true' not in asked


def test_odd_paths_and_flags_arrive_as_typed(cloud, cli, google):
    state = cli.temp / "a b,c%d'\"$(touch x)"
    description = "a b; $(touch x) 'quoted'"
    cloud.configure("tpu-vm", create_args=[f"--description={description}"], data_disk="data")
    cloud.run(run="a run, $(odd)", env={"XDG_STATE_HOME": str(state)})
    cloud.assert_clean("a run, $(odd)")
    (create,) = google.called(CREATE)
    assert create.body["description"] == description
    assert create.body["dataDisks"][0]["sourceDisk"].endswith(f"{ZONE}/disks/data")
    assert not list(cli.folder.parent.rglob("x"))


def test_a_second_down_does_not_cut_the_first_ones_rescue_short(cloud, cli, google):
    gate = cli.temp / "gate"
    slow = SAVES_ON_TERM.replace("save 7", f"echo saving; await -e {gate}; save 7")
    process = cloud.start_run("--set", "grace=60", *cli.job(slow))
    cloud.wait_for_output("started", process)
    process.kill()
    first = cli.start("cloud", "down", "run")
    cloud.wait_for_output("saving", first)
    second = cli.start("cloud", "down", "run")
    assert b"controls this rental" in second.stderr.readline()
    wait_for(lambda: b"trying again" in first.stderr.readline())
    gate.touch()
    cli.finish(first)
    cli.finish(second)
    cloud.assert_clean()
    assert cli.status()["checkpoint_step"] == 7


def test_a_fetch_that_fails_at_home_is_repeated(cloud, cli, google):
    cloud.configure("tpu-vm", accelerator="v5p-16")
    gate = cli.temp / "gate"
    process = cloud.start_run(*cli.job(f"echo started; await -e {gate}; save 1; {SAVES_ON_TERM}"))
    cloud.wait_for_output("started", process)
    obstacle = cli.write("run/checkpoints", "in the way of the slice's own record")
    gate.touch()
    wait_for(lambda: b"trying again" in process.stderr.readline())
    assert len(google.vms) == 2
    obstacle.unlink()
    assert cli.finish(process, 1).json["checkpoint_step"] in (1, 7)
    cloud.assert_clean()


def test_down_says_so_when_it_could_not_save_the_job(cloud, cli, google):
    process = cloud.start_run(*cli.job(SAVES_ON_TERM))
    cloud.wait_for_output("started", process)
    process.kill()
    rental = cloud.ledger()["id"]
    cli.run_dir.rename(cli.folder / "moved")
    assert "nothing more of it was saved" in cloud.down(rental, code=1).err
    assert google.resources == {}


def test_the_hosts_that_remain_of_a_slice_are_saved(cloud, cli, google):
    cloud.configure("flex-start", accelerator="v5p-16")
    process = cloud.start_run(*cli.job(SAVES_ON_TERM))
    wait_for(lambda: cli("logs", "run", code=None).out.count("started") == 2)
    google.preempt(host=1)
    assert "short of a host" in cli.finish(process, 1).err
    cloud.assert_clean()
    assert read_json(cli.run_dir / "hosts/0/run.json")["status"] == "stopped"


@pytest.mark.heavy
def test_a_huge_result_comes_home_and_a_huge_data_set_does_not(cloud, cli):
    cloud.configure(route="tpu-vm")
    job = cli.job("truncate -s 10001MB data model.pt; sleep .02; head -c 1 data model.pt")
    cloud.run(*job)
    cloud.assert_clean()
    model = cli.run_dir / "outputs/working-folder/model.pt"
    assert model.stat().st_size == 10_001_000_000
    assert (cli.run_dir / "outputs/left-on-host.txt").read_text().endswith("/data\n")
    assert cli.claims()["integrity"] == "proven"
    model.unlink()
