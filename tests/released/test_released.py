"""What a release has written opens, whole, in this build."""

import shutil
from pathlib import Path

import pytest

from harness import contents, read_json

from .record import RUNS

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))
assert ARCHIVES


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.name.removesuffix(".tar.xz"))
def said(request, cli):
    """Unpacks a release's dossiers, and gives what that release said of each."""
    shutil.unpack_archive(request.param, cli.folder)
    return read_json(cli.folder / "said.json")


@pytest.mark.parametrize("run", RUNS)
def test_it_reads_as_it_did(cli, said, run):
    before = contents(cli.folder / run)
    status = cli.status(run)
    for key in ("status", "attempt", "last_step", "checkpoint_step"):
        assert status[key] == said[run]["status"][key]
    assert cli.claims(run).items() >= said[run]["claims"].items()
    assert said[run]["claims"]["integrity"] == "proven"
    cli("report", run, "--output", "page.html")
    assert "<svg" in (cli.folder / "page.html").read_text()
    cli("publish", run, "--output", "published")
    cli("verify", "published", "--require", "integrity")
    assert contents(cli.folder / run) == before


def test_a_signature_and_a_proof_of_cleanup_still_hold(cli, said):
    cli("verify", "long", "--key", "public.pem")
    cli("verify", "rented", "--require", "cleanup")


@pytest.mark.parametrize("run", RUNS)
def test_it_resumes_to_the_state_of_a_new_run(cli, said, run):
    done = said[run]["status"]["checkpoint_step"]
    assert cli.resume("--steps", 16, run=run).json["updates"] == 16 - done
    assert cli.claims(run).items() >= {"integrity": "proven", "completed": "proven"}.items()
    hosts = ("--hosts", 2) if run == "slice" else ()
    job = () if run == "built-in" else ("--set", "source=job.sh", "--", "./job.sh")
    cli.launch("--steps", 16, *hosts, *job, run="new")
    cli("compare", run, "new")
