"""Runs of many attempts, whose archived manifests hold only their changes."""

import hashlib
import shutil
import subprocess

import pytest

from harness import read_json

ONE_MORE_SAVE = """step=$((TPU_RUN_RESUME_STEP + 1)); progress $step
echo $step > "$TPU_RUN_CHECKPOINT_DIR/w$step"; saved $step w$step"""


def start(cli, attempts, *flags):
    """Returns each attempt's manifest as it was sealed."""
    cli.launch("--set", "checkpoints.keep=3", *flags, *cli.job(ONE_MORE_SAVE))
    sealed = {1: (cli.run_dir / "SHA256SUMS").read_text()}
    for attempt in range(2, attempts + 1):
        cli.resume()
        sealed[attempt] = (cli.run_dir / "SHA256SUMS").read_text()
    return sealed


def archived(cli, attempt):
    return cli.run_dir / f"history/attempt-{attempt:04}/SHA256SUMS"


def crash(cli):
    record = cli.run_dir / "run.json"
    record.write_text(record.read_text().replace('"completed"', '"running"'))
    for name in ("SHA256SUMS", "summary.json"):
        (cli.run_dir / name).unlink()


@pytest.mark.parametrize("flags", [(), ("--hosts", 2)])
def test_history_grows_evenly_and_still_gives_every_manifest(cli, flags):
    sealed = start(cli, 16, *flags)
    assert archived(cli, 10).read_text() == sealed[10]
    lines = set(sealed[10].splitlines(keepends=True))
    for attempt in range(11, 16):
        first, *changes = archived(cli, attempt).read_text().splitlines(keepends=True)
        gone = changes.index("# gone\n")
        lines = (lines - set(changes[gone + 1 :])) | set(changes[:gone])
        assert "".join(sorted(lines, key=lambda line: line[66:])) == sealed[attempt]
        assert first.split()[-1] == hashlib.sha256(sealed[attempt].encode()).hexdigest()
    assert archived(cli, 15).stat().st_size < 1.1 * archived(cli, 12).stat().st_size
    assert cli.claims()["integrity"] == "proven"
    subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=cli.run_dir, check=True)


def test_a_signed_manifest_stays_whole(cli):
    sealed = start(cli, 12)
    key = cli.temp / "key.pem"
    subprocess.run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", key], check=True)
    cli("sign", "run", "--key", key)
    cli.resume()
    cli.resume()
    assert archived(cli, 12).read_text() == sealed[12]
    assert archived(cli, 13).read_text().startswith("# changes only")
    assert cli.claims()["integrity"] == "proven"


@pytest.mark.parametrize("crashed", [False, True])
def test_no_edit_of_history_is_laundered(cli, crashed):
    start(cli, 14)
    if crashed:
        crash(cli)
    shutil.copytree(cli.run_dir, cli.folder / "untouched")
    cli.resume(run="untouched")
    assert cli.claims("untouched")["integrity"] == "proven"

    log = cli.run_dir / "history/attempt-0011/events.jsonl"
    before = hashlib.sha256(log.read_bytes()).hexdigest()
    log.write_text(log.read_text().replace("progress", "forgery!"))
    after = hashlib.sha256(log.read_bytes()).hexdigest()
    for attempt in (11, 12):
        archived(cli, attempt).write_text(archived(cli, attempt).read_text().replace(before, after))
    for _ in range(2):
        cli.resume()
        assert read_json(cli.run_dir / "run.json")["mismatches"]
        assert cli.claims(code=1)["integrity"] == "failed"


def test_a_manifest_in_another_order_stays_whole(cli):
    reordered = "".join(sorted(start(cli, 12)[12].splitlines(keepends=True)))
    cli.write("run/SHA256SUMS", reordered)
    cli.resume()
    assert archived(cli, 12).read_text() == reordered
    assert cli.claims()["integrity"] == "proven"
