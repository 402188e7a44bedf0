"""At each of its writes, the launcher is killed, the disk fails, or the power goes."""

import errno
import itertools
import os
import platform
import shutil
import sys
from pathlib import Path

import pytest
from disk_tracer import NEVER_CAME

from harness import in_namespaces, read_json, require

TRACER = [sys.executable, "-S", Path(__file__).with_name("disk_tracer.py")]

FAULTS = ["kill", "EIO", "ENOSPC", "power"]

FILE_JOB = """
step=$TPU_RUN_RESUME_STEP; sum=0
[ -z "$TPU_RUN_RESUME_FROM" ] || read -r sum < "$TPU_RUN_RESUME_FROM"
while [ $step -lt $TPU_RUN_STEPS ]; do
  step=$((step + 1)); sum=$((sum * 3 + step)); progress $step; echo "step $step"
  [ $((step % 2)) = 0 ] || continue
  echo $sum > "$TPU_RUN_CHECKPOINT_DIR/sum-$step"; saved $step sum-$step
done
"""


def faults(cli, fault, *arguments, prepare):
    """Leaves the folder as each fault does, until the command outlives the count."""
    launch = ("launch", "--run-dir", "run", *arguments)
    if fault == "power":
        prepare()
        cli(*launch, prefix=[*TRACER, fault, cli.temp / "cuts"])
        for cut in sorted((cli.temp / "cuts").iterdir()):
            shutil.rmtree(cli.run_dir, ignore_errors=True)
            if (cut / "run").exists():
                shutil.copytree(cut / "run", cli.run_dir)
            if cut.name.startswith("last"):
                assert cli.claims()["completed"] == "proven", "its success did not last"
            print(cut)
            yield
        return
    require(fault == "kill" or platform.machine() == "x86_64", "a tracer for this processor")
    for count in itertools.count(1):
        shutil.rmtree(cli.run_dir, ignore_errors=True)
        prepare()
        result = cli(*launch, prefix=[*TRACER, fault, str(count)], code=None)
        print(count, result.err)
        assert "Traceback" not in result.err
        if result.code == NEVER_CAME:
            assert count > 25
            return
        if result.code == 0:
            assert cli.claims()["completed"] == "proven"
        elif fault != "kill":
            assert result.code in (1, 2) and os.strerror(getattr(errno, fault)) in result.err
        yield


def assert_truthful(cli):
    status = cli.status()
    claims = cli.claims(code=None)
    assert status["status"] in ("crashed", "completed") or "cannot " in status["reason"]
    assert claims["integrity"] != "failed", cli("verify", "run", code=None).out
    if status["status"] != "completed":
        assert claims["completed"] != "proven"
    else:
        assert status["checkpoint_step"] == status["target_step"]
    return status


def assert_resumes_to(cli, status, expected, *flags):
    if (status["status"], status["checkpoint_step"]) != ("completed", 8):
        cli.resume("--steps", 8, *flags)
    assert (cli.run_dir / "checkpoint.json").read_bytes() == expected
    assert cli.claims()["completed"] == "proven"


@pytest.fixture(params=["native", "files"])
def job(cli, request):
    return cli.job(FILE_JOB) if request.param == "files" else ()


def uninterrupted(cli, job):
    cli.launch("--steps", 8, *job, run="whole")
    return (cli.folder / "whole" / "checkpoint.json").read_bytes()


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fresh_run_struck_at_every_write(cli, job, fault):
    expected = uninterrupted(cli, job)
    seen = set()
    for _ in faults(cli, fault, "--platform", "cpu", "--steps", 8, *job, prepare=lambda: None):
        if not (cli.run_dir / "run.json").exists():
            seen.add("not opened")
            cli.launch("--steps", 8, *job)
        status = assert_truthful(cli)
        if status["checkpoint_step"] is None:
            seen.add("nothing saved")
            cli.refused("launch", "--resume", "--run-dir", "run", saying="no checkpoint")
        else:
            seen.add(status["status"])
            assert_resumes_to(cli, status, expected)
    assert seen >= {"not opened", "nothing saved", "completed"} and seen & {"crashed", "failed"}


@pytest.mark.parametrize(
    ("first", "fault"),
    [
        pytest.param(first, fault, marks=[pytest.mark.heavy] if fault in ("EIO", "ENOSPC") else [])
        for first in ("completed", "crashed", "changed")
        for fault in FAULTS
    ],
)
def test_a_resume_struck_at_every_write(cli, job, first, fault):
    cli.launch("--steps", 4, *job, run="first")
    flags = ()
    if first == "crashed":
        record = cli.folder / "first" / "run.json"
        record.write_text(record.read_text().replace('"completed"', '"running"'))
        for name in ("SHA256SUMS", "summary.json"):
            (cli.folder / "first" / name).unlink()
        with (cli.folder / "first" / "events.jsonl").open("a") as events:
            events.write('{"seq":')
    if first == "changed" and job:
        cli.job(FILE_JOB + "# edited")
        cli.write("added.py", "")
        flags = ("--allow-change", "source")
    expected = uninterrupted(cli, job)
    events = (cli.folder / "first" / "events.jsonl").read_bytes().removesuffix(b'{"seq":')

    def prepare():
        shutil.copytree(cli.folder / "first", cli.run_dir)

    for _ in faults(cli, fault, "--resume", "--steps", 8, *flags, prepare=prepare):
        status = assert_truthful(cli)
        assert status["checkpoint_step"] >= 4
        assert_resumes_to(cli, status, expected, *flags)
        assert (cli.run_dir / "history/attempt-0001/events.jsonl").read_bytes() == events


@pytest.mark.parametrize("fault", ["kill", "power"])
def test_a_resume_that_shortens_a_manifest_struck_at_every_write(cli, fault):
    job = cli.job(f"[ ! -e {cli.temp}/fail ] || exit 1" + FILE_JOB)
    expected = uninterrupted(cli, job)
    cli.launch("--steps", 4, *job, run="first")
    (cli.temp / "fail").touch()
    for _ in range(10):
        cli.resume("--steps", 8, run="first", code=1)
    (cli.temp / "fail").unlink()
    cli.resume("--steps", 6, run="first")

    def prepare():
        shutil.copytree(cli.folder / "first", cli.run_dir)

    seen = set()
    for _ in faults(cli, fault, "--resume", "--steps", 8, prepare=prepare):
        archived = cli.run_dir / "history/attempt-0012/SHA256SUMS"
        is_short = archived.exists() and archived.read_text().startswith("#")
        seen.add((cli.status()["attempt"], is_short))
        assert_resumes_to(cli, assert_truthful(cli), expected)
    # An audit of attempt 12 goes by the time of its manifest, which shortening would renew.
    assert (13, True) in seen and (12, True) not in seen


def on_small_disk(cli, script, size="1m"):
    """Runs a shell script, with tpu-run as $0, where disk/ is a small file system."""
    (cli.folder / "disk").mkdir()
    prefix = in_namespaces(["--mount"], f"mount -t tmpfs -o size={size} none disk")
    return cli(prefix=[*prefix, "sh", "-xc", script])


@pytest.mark.parametrize(
    "filling",
    [
        'cat /dev/zero > disk/filler; progress 3; save 3; seq 100000; await -e "$TPU_RUN_STOP_FILE"',
        "cat /dev/zero > disk/filler",
    ],
)
def test_a_full_disk_is_recorded_and_resumes_once_there_is_room(cli, filling):
    cli.job(f"""
        [ $TPU_RUN_RESUME_STEP = 0 ] || {{ progress 4; save 4; exit; }}
        progress 2; save 2; await -e disk/run/checkpoint.json
        {filling}""")
    on_small_disk(
        cli,
        """"$0" launch --platform cpu --run-dir disk/run --steps 4 -- ./job.sh; echo $? > code
        cp -r disk/run full; cat /dev/zero >> disk/filler
        "$0" launch --resume --run-dir disk/run 2> refusal; echo $? >> code
        diff -r disk/run full || exit 1
        rm disk/filler; "$0" launch --resume --run-dir disk/run && cp -r disk/run run""",
    )
    assert (cli.folder / "code").read_text().split() == ["1", "2"]
    assert "No space left" in (cli.folder / "refusal").read_text()
    assert cli.status("full")["status"] == "failed"
    assert cli.claims("full")["checkpoint"] == "proven"
    assert read_json(cli.run_dir / "checkpoint.json")["step"] == 4
    assert cli.claims()["completed"] == "proven"


@pytest.mark.parametrize(
    ("setup", "cause"),
    [("cat /dev/zero > disk/filler", "No space"), ("mount -o remount,bind,ro disk", "Read-only")],
)
def test_a_full_or_read_only_disk_is_refused(cli, setup, cause):
    result = on_small_disk(
        cli,
        f"""{setup}; "$0" launch --platform cpu --run-dir disk/new/run 2> refusal
        [ $? = 2 ] && [ ! -e disk/new ]""",
    )
    error, hint = (cli.folder / "refusal").read_text().splitlines()
    assert cause in error and hint.startswith("hint: "), result.err


def test_it_warns_when_the_next_save_will_not_fit(cli):
    cli.job('head -c 2500000 /dev/zero > "$TPU_RUN_CHECKPOINT_DIR/2"; saved 2 2')
    result = on_small_disk(cli, '"$0" launch --platform cpu --run-dir disk/run -- ./job.sh', "4m")
    assert "the next save will not fit" in result.err
