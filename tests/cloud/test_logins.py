"""The login that asks the guard is the one that carries the job."""

import shutil
import signal

import pytest

from harness import is_alive, wait_for

from .driver import DELETE

ANSWER_ONLY = '[ -z "$asks" ] || $ssh "$@" </dev/null | sed /answered/q'


@pytest.fixture
def wrap_ssh(cloud, cli):
    """Puts a script in the place of ssh. It has the real one in $ssh, and $asks if it asks the guard."""

    def wrap(body):
        program = cloud.network.folder / "bin/ssh"
        program.write_text(
            f"#!/bin/sh\nssh={shutil.which('ssh')}; cd {cli.temp}\n"
            f'case "$*" in *inbox/reached*) asks=yes ;; *) asks= ;; esac\n{body}\n'
        )
        program.chmod(0o755)

    return wrap


@pytest.mark.parametrize("accelerator", ["v6e-1", "v5p-16"])
def test_the_job_needs_no_login_of_its_own(cloud, cli, wrap_ssh, accelerator):
    cloud.configure("tpu-vm", accelerator=accelerator)
    wrap_ssh('echo "${asks:-no}" >> logins; exec $ssh "$@"')
    assert cloud.run(*cli.job("true")).json["status"] == "completed"
    assert set((cli.temp / "logins").read_text().split()) == {"yes"}


@pytest.mark.parametrize("accelerator", ["v6e-1", "v5p-16"])
def test_a_login_that_is_lost_after_the_guards_answer_is_made_again(
    cloud, cli, wrap_ssh, accelerator
):
    cloud.configure("tpu-vm", accelerator=accelerator)
    wrap_ssh(f'[ -n "$asks" ] || exec $ssh "$@"; {ANSWER_ONLY}; exit 255')
    assert cloud.run(*cli.job('echo once >> "$HOME/starts"')).json["status"] == "completed"
    assert {path.read_text() for path in cloud.network.folder.glob("*/home/starts")} == {"once\n"}
    cloud.assert_clean()


@pytest.mark.parametrize("accelerator", ["v6e-1", "v5p-16"])
def test_a_host_that_is_lost_before_it_has_the_job_is_not_paid_for_to_the_end(
    cloud, cli, wrap_ssh, accelerator
):
    cloud.configure("tpu-vm", accelerator=accelerator, patience="10s")
    wrap_ssh(f"{ANSWER_ONLY}; echo No route to host >&2; exit 255")
    assert "cannot be reached: No route to host" in cloud.run(*cli.job("true"), code=1).err
    cloud.assert_clean()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_does_not_wait_for_a_login_that_hangs(cloud, cli, google, wrap_ssh, number):
    wrap_ssh("echo $$ > pid.new; mv pid.new pid; exec sleep 1000")
    process = cloud.start_run(*cli.job("true"))
    wait_for((cli.temp / "pid").exists, "the login")
    process.send_signal(number)
    wait_for(lambda: google.called(DELETE), "a delete before the login's own timeout", 25)
    cli.finish(process, 128 + number)
    cloud.assert_clean()
    assert not is_alive(int((cli.temp / "pid").read_text()))
