"""The controller killed, or interrupted, before and after each call to the API."""

import contextlib
import itertools
import os
import signal

import pytest

from harness import Cli, is_alive, wait_for

from .driver import CREATE, DELETE, ROUTES, Cloud

PREFLIGHT = "billingInfo|IamPolicy|OrgPolicy|acceleratorTypes|machineTypes|projects/test-project$"


def run_until(cloud, moment, is_the_call, number):
    """Sends the signal as a terminal does. Returns the result; None if that call never came."""
    hit = []

    def strike(call):
        if call.actor == "user" and not hit and is_the_call(call):
            hit.append(call)
            os.killpg(process.pid, number)
            if number == signal.SIGKILL:
                wait_for(lambda: not is_alive(process.pid))

    setattr(cloud.google, moment, strike)
    if moment == "before" and number == signal.SIGKILL:
        # The request dies with its sender.
        def lose(call):
            return {} if hit and call is hit[0] else cloud.google.dispatch(call)

        cloud.google.fail(".", lose)
    process = cloud.start_run()
    result = cloud.cli.finish(process, code=None)
    return result if hit else None


def each_call(tmp_path, warm, route, moment, number, **keys):
    """A fresh cloud for each call of a run, with the signal sent there."""
    for count in itertools.count(1):
        (folder := tmp_path / str(count)).mkdir()
        with contextlib.closing(Cloud(Cli(folder), warm)) as cloud:
            cloud.configure(route, **keys)
            calls = itertools.count(1)

            def is_the_call(call, calls=calls, count=count):
                return not call.matches(PREFLIGHT) and next(calls) == count

            if not (result := run_until(cloud, moment, is_the_call, number)):
                assert count > 5
                return
            yield cloud, result


@pytest.mark.parametrize(
    ("moment", "call"), [("before", CREATE), ("after", CREATE), ("after", DELETE)]
)
def test_down_after_a_kill_leaves_nothing(cloud, route, moment, call):
    cloud.configure(route, patience="8s")
    assert run_until(cloud, moment, lambda made: made.matches(call), signal.SIGKILL).code == -9
    cloud.down()
    cloud.assert_clean()


def test_ctrl_c_as_the_request_goes_out(cloud, route):
    # A queued request cannot be cancelled while it is being filled, however long that takes.
    cloud.configure(route, patience="2s")
    cloud.google.provision_s = 8
    assert run_until(cloud, "before", lambda made: made.matches(CREATE), signal.SIGINT).code == 130
    cloud.assert_clean()


def test_ctrl_c_does_not_reach_the_delete(cloud):
    assert run_until(cloud, "before", lambda made: made.matches(DELETE), signal.SIGINT).code == 0
    cloud.assert_clean()


@pytest.mark.heavy
@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize(
    ("route", "accelerator"), [*((route, "v6e-1") for route in ROUTES), ("flex-start", "v5p-16")]
)
def test_down_after_a_kill_at_every_call(tmp_path, warm_gcloud, route, accelerator, moment):
    keys = {"patience": "8s", "accelerator": accelerator}
    for cloud, _ in each_call(tmp_path, warm_gcloud, route, moment, signal.SIGKILL, **keys):
        cloud.down()
        cloud.assert_clean()


@pytest.mark.heavy
@pytest.mark.parametrize("moment", ["before", "after"])
@pytest.mark.parametrize("route", ROUTES)
def test_no_vm_outlives_its_lifetime_after_a_kill_at_every_call(
    tmp_path, warm_gcloud, route, moment
):
    is_flex = route == "flex-start"
    for cloud, _ in each_call(
        tmp_path, warm_gcloud, route, moment, signal.SIGKILL, lifetime=600 if is_flex else 25
    ):
        google = cloud.google
        wait_for(
            lambda google=google: (
                "STAGING" not in str(google.resources) and "CREATING" not in str(google.resources)
            )
        )
        google.advance(600 if is_flex else 0)
        wait_for(lambda google=google: not google.vms, "the end of the VMs", 27)


@pytest.mark.heavy
@pytest.mark.parametrize("route", ROUTES)
def test_ctrl_c_at_every_call(tmp_path, warm_gcloud, route):
    for cloud, result in each_call(tmp_path, warm_gcloud, route, "before", signal.SIGINT):
        assert result.code in (0, 130), result.err
        cloud.assert_clean()
