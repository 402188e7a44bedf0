"""An API that fails: nothing leaks, nothing of another's goes, and unknown is never proof."""

import shlex
import shutil

import pytest

from harness import contents, read_json

from .driver import CREATE, DELETE, LIST, ROUTES, ZONE, on_routes
from .stand_in.http import Refusal

heavy = pytest.mark.heavy
DENIED = Refusal(403, "Required 'some.permission' permission")


def assert_unconfirmed(cloud, result, status="pending"):
    assert "not confirmed" in result.err and "tpu-run cloud down run" in result.err
    assert cloud.cli.claims()["cleanup"] == status
    assert read_json(cloud.cli.run_dir / "cloud/cleanup.json")["status"] == status


def recover(cloud):
    cloud.google.faults.clear()
    cloud.google.unreachable_zones = []
    cloud.down()
    cloud.assert_clean()


@on_routes()
@pytest.mark.parametrize(
    ("refusal", "saying"),
    [
        (DENIED, "ask its administrator"),
        (
            Refusal(403, "The API has not been used in project 1", reason="SERVICE_DISABLED"),
            "services enable",
        ),
        (Refusal(401, "Request had invalid authentication credentials"), "gcloud auth login"),
        (Refusal(429, "Quota 'TPUS' exceeded"), "was to be had"),
        (Refusal(400, "Invalid value for field 'x'"), "Invalid value"),
        (Refusal(404, body="<html>Not here</html>"), "cannot create"),
        (Refusal(503), "cannot create"),
    ],
)
def test_a_refused_create(cloud, google, route, refusal, saying):
    cloud.configure(route, patience="5s")
    google.fail(CREATE, refusal)
    assert saying in cloud.run(code=1).err
    cloud.assert_clean()


@on_routes("tpu-vm", "flex-start")
def test_a_create_that_collides_with_its_own_first_try(cloud, google, route):
    google.fail(CREATE, Refusal(503), times=1, after_effect=True)
    cloud.run()
    cloud.assert_clean()


@on_routes("tpu-vm")
@pytest.mark.parametrize("refusal", [DENIED, pytest.param(Refusal(503), marks=heavy)])
def test_a_create_whose_operation_cannot_be_read(cloud, google, route, refusal):
    google.provision_s = 5
    google.fail(f"{ZONE}/operations/", refusal)
    if (route, refusal) == ("flex-start", DENIED):
        # Here gcloud prints the same as for a create or a delete that was itself refused.
        assert_unconfirmed(cloud, cloud.run(code=3), "failed")
        recover(cloud)
        return
    assert cloud.run().json["status"] == "completed"
    cloud.assert_clean()


@on_routes("queued", "flex-start")
def test_anothers_resource_with_our_name_is_left_alone(cloud, google, route):
    def take_the_name(call):
        if call.matches(CREATE):
            name = (
                call.body.get("name") or call.query.get("nodeId") or call.query["queuedResourceId"]
            )
            path = f"{call.path.partition('test-project/')[2]}/{name}"
            link = f"http://127.0.0.1:8080{call.path}/{name}"
            theirs[path] = google.resources[path] = {
                "name": name,
                "selfLink": link,
                "instanceGroup": link,
                "zone": ZONE,
                "tpu": {"nodeSpec": [{"nodeId": "theirs"}]},
            }

    theirs = {}
    google.before = take_the_name
    cloud.configure(route, patience="3s")
    result = cloud.run(code=3)
    assert "does not show our label" in result.err
    assert_unconfirmed(cloud, result)
    assert theirs.items() <= google.resources.items() and not google.called(DELETE)


@on_routes("tpu-vm", "flex-start")
def test_a_refused_delete_outranks_the_jobs_result(cloud, cli, google, route):
    google.fail(DELETE, DENIED)
    result = cloud.run(code=3)
    assert result.json["status"] == "completed"
    assert_unconfirmed(cloud, result, "failed")
    assert "is overdue" in cli("cloud", "audit", code=3).err
    recover(cloud)


@pytest.mark.parametrize(
    ("route", "fault"),
    [
        pytest.param(route, fault, marks=[] if (route, fault) in usual else heavy)
        for usual in [{("flex-start", "403"), ("tpu-vm", "unreachable"), ("queued", "html")}]
        for route in ROUTES
        for fault in ("401", "403", "429", "503", "html", "unreachable")
    ],
)
def test_a_list_that_fails_proves_nothing(cloud, google, route, fault):
    cloud.configure(route, patience="5s")
    cloud.up()
    if fault == "unreachable":
        google.unreachable_zones = [ZONE]
    else:
        google.fail(LIST, Refusal(404, body="<html>") if fault == "html" else Refusal(int(fault)))
    assert_unconfirmed(cloud, cloud.down(code=3))
    assert not google.vms
    recover(cloud)


@heavy
@pytest.mark.parametrize("fault", ["refused", "silent"])
def test_a_server_that_is_not_there_proves_nothing(cloud, google, route, fault):
    cloud.configure(route, patience="5s")
    cloud.up()
    if fault == "silent":
        google.fail(".", lambda call: google.closed.wait(3))
    dead = {
        f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{api}": "http://127.0.0.1:9/compute/v1/"
        for api in ("TPU", "COMPUTE")
    }
    env = dead if fault == "refused" else {"CLOUDSDK_CORE_HTTP_TIMEOUT": "1"}
    assert_unconfirmed(cloud, cloud.down(code=3, env=env))
    recover(cloud)


@on_routes("queued")
def test_not_found_soon_after_a_request_is_not_absent(cloud, cli, google, route):
    def take_effect_after_the_first_look(call):
        if call.matches(LIST):
            google.after = lambda call: None
            google.dispatch(google.called(CREATE)[0])

    google.fail(CREATE, lambda call: process.kill() or {}, times=1)
    process = cloud.start_run()
    cli.finish(process, -9)
    google.after = take_effect_after_the_first_look
    assert "its request may take effect" in cloud.down().err
    assert google.called(DELETE)
    cloud.assert_clean()


def test_replies_with_missing_fields_and_new_states(cloud, google):
    def sparse(call):
        labels = google.dispatch(call)["labels"]
        return {"labels": labels, **odd.pop()}

    odd = [
        {},
        {"labels": {}},
        {"state": "WARMING_UP", "extra": 1},
        {"state": "READY", "networkEndpoints": [{}]},
    ]
    google.fail("GET .*/nodes/", sparse, times=len(odd))
    cloud.run()
    assert odd == []
    cloud.assert_clean()


def test_what_has_lost_our_label_is_neither_deleted_nor_called_absent(cloud, google):
    cloud.up()
    (node,) = google.resources.values()
    labels = node.pop("labels")
    result = cloud.down(code=3)
    assert_unconfirmed(cloud, result)
    assert "without our label" in result.err
    google.fail("GET .*/nodes/", DENIED)
    cloud.down(code=3)
    assert not google.called(DELETE)
    node["labels"] = labels
    recover(cloud)


def test_a_leftover_disk_is_listed_and_kept(cloud, cli, google):
    cloud.configure("flex-start")
    cloud.up()
    (disk,) = (path for path in google.resources if "/disks/" in path)
    google.resources[disk].update(autoDelete=False, users=[])
    result = cloud.down(code=3)
    assert_unconfirmed(cloud, result, "failed")
    assert disk.rpartition("/")[2] in result.err and list(google.resources) == [disk]
    assert "disks delete" in cli("cloud", "audit", code=3).err


def test_either_copy_of_the_ledger_is_enough(cloud, cli, google):
    cloud.up()
    rental = cloud.ledger()["id"]
    shutil.rmtree(cli.run_dir)
    cloud.down(rental)
    assert google.resources == {} and not cli.run_dir.exists()
    cloud.up()
    shutil.rmtree(cloud.home / ".local/state")
    cli.run_dir.rename(cli.folder / "moved")
    cloud.down("moved")
    cloud.assert_clean("moved")
    cli.refused("cloud", "down", "run", saying="no rental is on record")


def test_a_ledger_of_the_first_format_opens_and_is_not_taken_on_trust(cloud, cli, google):
    ledger = """{"schema_version": %d, "id": "0123456789ab", "project": "test-project",
      "route": "tpu-vm", "patience_s": 5, "leases": [{"name": "tpu-run-0123456789ab-1",
      "zone": "us-east5-a", "resources": [{"kind": "node", "name": "tpu-run-0123456789ab-1",
      "zone": "us-east5-a", "absent_at": 1, "sighting": "not_found", "proof": [1]}]}]}"""
    node = {"name": "tpu-run-0123456789ab-1", "labels": {"tpu-run": "0123456789ab"}}
    google.resources[f"locations/{ZONE}/nodes/{node['name']}"] = node
    cli.write("run/cloud/ledger.json", ledger % 99)
    cli.refused("cloud", "down", "run", saying="upgrade tpu-run")
    cli.write("run/cloud/ledger.json", (ledger % 1)[:200])
    cli.refused("cloud", "down", "run", saying="ledger.json")
    cli.write("run/cloud/ledger.json", (ledger % 1).replace("tpu-run-0123456789ab-1", "theirs"))
    cli.refused("cloud", "down", "run", saying="none of ours")
    cli.write("run/cloud/ledger.json", ledger % 1)
    cloud.down()
    cloud.assert_clean()


def test_audit_finds_a_dead_request_by_its_label_and_never_guesses(cloud, cli, google):
    def request(name, labels):
        path = f"locations/{ZONE}/queuedResources/{name}"
        spec = {"nodeSpec": [{"nodeId": name, "node": {"labels": labels}}]}
        google.resources[path] = {
            "name": f"projects/test-project/{path}",
            "state": {"state": "SUSPENDED"},
            "tpu": spec,
        }

    request("tpu-run-of-someone-else", {})
    assert "holds nothing" in cli("cloud", "audit").out
    request("tpu-run-0123456789ab-1", {"tpu-run": "0123456789ab", "tpu-run-ends": "1"})
    before = contents(cli.folder)
    result = cli("cloud", "audit", code=3)
    assert "SUSPENDED" in result.out and "OVERDUE" in result.out and "someone" not in result.out
    cloud.gcloud(*shlex.split(result.err.partition("hint: gcloud ")[2]))
    assert len(google.resources) == 1 and contents(cli.folder) == before
    google.unreachable_zones = [ZONE]
    assert "could not reach" in cli("cloud", "audit", code=3).err


def test_our_own_node_in_a_reply_without_labels_is_not_taken_for_anothers(cloud, google):
    google.fail(CREATE, Refusal(409), times=1, after_effect=True)
    google.fail("GET .*/nodes/", lambda call: {"state": "CREATING"}, times=2)
    cloud.run(code=None)
    assert google.called(DELETE)
    cloud.assert_clean()


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("POST .*/resourcePolicies$", 1),
        ("GET .*/disks$", 3),
        *(
            pytest.param(call, code, marks=heavy)
            for call, code in {
                "POST .*/instanceTemplates$": 1,
                "DELETE .*/instanceTemplates/": 3,
                "DELETE .*/resourcePolicies/": 3,
                "GET .*/instanceTemplates$": 3,
                "GET .*/resourcePolicies$": 3,
                "GET .*/instances$": 3,
                "GET .*/addresses$": 3,
            }.items()
        ),
    ],
)
def test_a_refusal_of_any_other_part_of_a_flex_start_slice(cloud, cli, google, call, code):
    cloud.configure("flex-start", accelerator="v5p-16")
    google.fail(call, DENIED)
    assert "permission" in cloud.run(code=code).err
    assert not google.vms and (cli.claims()["cleanup"] == "proven") == (code == 1)
    recover(cloud)


def test_a_slice_that_cannot_be_formed_is_not_paid_for_until_wait_ends(cloud, google):
    cloud.configure("flex-start", accelerator="v5p-16")
    google.topology_state = "FAILED"
    assert "could not be formed" in cloud.run(code=1).err
    cloud.assert_clean()


def test_flex_start_waits_out_a_lack_of_capacity_in_its_last_zone(cloud, google):
    cloud.configure("flex-start", wait="6s")
    google.full_zones = {ZONE}
    result = cloud.run(code=1)
    assert "ZONE_RESOURCE_POOL_EXHAUSTED" in result.err and "not ready within" in result.err
    cloud.assert_clean()


def test_down_during_a_slow_delete(cloud, cli, google):
    google.delete_s = 4
    google.after = lambda call: call.matches(DELETE) and call.actor == "user" and process.kill()
    process = cloud.start_run()
    cli.finish(process, -9)
    cloud.down()
    cloud.assert_clean()
