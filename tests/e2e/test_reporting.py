"""Output and events of every kind, and the status that follows from them."""

import json
import os
import pty
import subprocess

import pytest

from harness import SANITIZED, in_namespaces, read_events, read_json, wait_for

MEMORY_LIMIT_KB = 24_000


def launch_in_flat_memory(cli, *arguments, code=0):
    prefix = ["/usr/bin/time", "-o", "peak", "-qf", "%M"]
    result = cli.launch(*arguments, prefix=prefix, code=code)
    assert SANITIZED or int((cli.folder / "peak").read_text()) < MEMORY_LIMIT_KB
    return result


def test_a_flood_is_kept_whole_in_flat_memory(cli):
    result = launch_in_flat_memory(cli, *cli.job("head -c 60000000 /dev/zero >&2; echo done"))
    assert (cli.run_dir / "stderr.log").stat().st_size == 60_000_000
    assert result.err.count("\0") == 60_000_000
    assert cli.claims()["integrity"] == "proven"


def test_many_steps_take_flat_memory(cli):
    assert launch_in_flat_memory(cli, "--steps", 200_000).json["examples"] == 1_600_000


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("head -c 100000000 /dev/zero | tr '\\0' x", "too long"),
        (
            """printf '{"event":"x","a":'; head -c 100000 /dev/zero | tr '\\0' '['""",
            "nests too deep",
        ),
        ("""printf '{"event":"prog'""", "not valid JSON"),
        ("""printf '{"event":"progress","step":-1}'""", "whole number"),
        ("""printf '{"event":"progress","step":9}\\0x'""", "not valid JSON"),
        ("""printf '{"event":"checkpoint","step":1,"state":{"k":1%030d}}' 7""", "64 bits"),
        ("""printf '{"event":"checkpoint","step":1}'""", "needs a"),
        ("""printf '{"event":"checkpoint","step":1,"state":{},"state":5}'""", "needs a"),
        ("printf '[1]'", "not an object"),
    ],
)
def test_a_bad_event_is_kept_aside_and_is_not_fatal(cli, line, problem):
    result = launch_in_flat_memory(
        cli, *cli.job(f'progress 1; {{ {line}; echo; }} >> "$TPU_RUN_EVENTS"; progress 2')
    )
    assert (result.json["updates"], result.json["bad_events"]) == (2, 1)
    assert problem in result.err and problem in (cli.run_dir / "bad-events.log").read_text()
    assert cli.claims()["integrity"] == "proven"


def test_events_as_programs_write_them_become_strict_json(cli):
    lines = [
        b'\xef\xbb\xbf{"event": "progress", "step": 1.0, "loss": 2, "time": "noon"}\r',
        b"",
        b'{"event":"progress","step":2,"loss":NaN,"norm":-Infinity,"big":1e999,"note":"NaN"}',
        b'{"event":"note","text":"\xff \\ud800 \\ud83d\\ude00"}',
        b'{"event":" Progress","step":"3","loss":inf}',
    ]
    cli.write("lines", b"\n".join(lines))
    result = cli.launch(*cli.job('cat lines > "$TPU_RUN_EVENTS"'))
    first, second, note, last = read_events(cli.run_dir)
    assert first["worker_time"] == "noon" and first["time"] > 1e9
    assert [second[key] for key in ("loss", "norm", "big")] == ["NaN", "-Infinity", "Infinity"]
    assert (note["text"], last["loss"]) == ("\ufffd \ufffd \U0001f600", "Infinity")
    assert (result.json["updates"], result.json["first_non_finite_step"]) == (3, 2)
    assert "not finite at step 2" in result.err


def test_logs_are_byte_exact_and_the_record_is_text(cli):
    job = cli.job(
        r"printf '\342\234' >&2; await -s run/stderr.log; printf '\223 \375\n' >&2; exit 4"
    )
    cli.launch(*job, code=1)
    assert (cli.run_dir / "stderr.log").read_bytes() == "✓ ".encode() + b"\xfd\n"
    record = read_json(cli.run_dir / "run.json")
    assert (record["status"], record["returncode"], record["stderr"]) == ("failed", 4, "✓ \ufffd\n")


def test_odd_outputs_verify(cli):
    job = cli.job(r"""cd "$TPU_RUN_OUTPUT_DIR"; ln -s .. up; mkfifo fifo; ln -s /absent dangling
        for name in 'a b' '$(id)' 'x\n' "$(printf 'two\nlines')" "$(printf 'r\r.')" "$(printf '\377')" -; do echo > "./$name"; done""")
    cli.launch(*job)
    assert cli.claims()["integrity"] == "proven"
    checked = subprocess.run(
        ["sha256sum", "-c", "SHA256SUMS"], cwd=cli.run_dir, check=True, capture_output=True
    )
    assert checked.stdout.count(b"outputs/") == 7


@pytest.mark.parametrize(
    ("body", "flags", "status", "claim"),
    [
        ("progress 3", ["--steps", 4], "failed", "failed"),
        ("progress 4", ["--steps", 4], "completed", "proven"),
        (
            """progress 3; emit '{"event":"completed","step":4}'""",
            ["--steps", 4],
            "completed",
            "proven",
        ),
        ("""emit '{"event":"failed","kind":"data","message":"no rows"}'""", [], "failed", "failed"),
        ("true", ["--steps", 4], "completed", "pending"),
        ("""emit '{"event":"started","step":4}'""", ["--steps", 4], "completed", "pending"),
        (
            "save 1; echo step 4",
            ["--steps", 4, r"--set=metrics.pattern=step (?P<step>\d+)"],
            "failed",
            "failed",
        ),
        (
            "echo step 2",
            ["--steps", 4, r"--set=metrics.pattern=step (?P<step>\d+)"],
            "completed",
            "pending",
        ),
        (
            "echo 'completed step: 2, seconds: 1, loss: 3'",
            ["--steps", 4, "--set=metrics=maxtext"],
            "failed",
            "failed",
        ),
        (
            "echo 'completed step: 3, seconds: 1, loss: 3'",
            ["--steps", 4, "--set=metrics=maxtext"],
            "completed",
            "proven",
        ),
        (
            """emit '{"event":"started","backend":"cpu","device_count":1}'; sleep 600""",
            ["--set=min_devices=2"],
            "failed",
            "failed",
        ),
    ],
)
def test_completed_needs_the_target_where_steps_can_tell(cli, body, flags, status, claim):
    assert cli.launch(*flags, *cli.job(body), code=int(status == "failed")).json["status"] == status
    assert cli.claims()["completed"] == claim


def test_what_was_not_measured_is_null(cli):
    summary = cli.launch("--", "true").json
    assert {summary[key] for key in ("updates", "examples", "update_s", "checkpoint_step")} == {
        None
    }


def test_a_job_that_cannot_start_is_not_one_that_exits_127(cli):
    cli.write("dos.sh", "#!/bin/sh\r\ntrue\r\n").chmod(0o755)
    assert "carriage return" in cli.launch("--", "./dos.sh", code=1).err
    assert cli.status()["returncode"] is None


def test_a_variable_that_is_too_long_for_linux_is_named_as_the_cause(cli):
    cli.write("tpu-run.json", json.dumps({"env": {"LONG": "x" * 3_000_000}}))
    assert "128 KiB for one argument or variable" in cli.launch("--", "true", code=1).err


def on_tpu_host(cli, chips=True):
    """The kernel's view of a host with two v5e chips, or with none."""
    devices = cli.folder / "pci"
    devices.mkdir()
    for address, device in [
        ("0000:00:04.0", "0x0063"),
        ("0000:00:05.0", "0x0063"),
        ("0000:00:06.0", "0x0042"),
    ]:
        cli.write(f"pci/{address}/vendor", "0x1ae0\n")
        cli.write(f"pci/{address}/device", f"{device if chips else '0x0042'}\n")
    setup = """mount --bind pci /sys/bus/pci/devices; mkdir -p dev/vfio; touch dev/null dev/vfio/0 dev/vfio/vfio
        mount --bind /dev/null dev/null; mount --rbind dev /dev"""
    return in_namespaces(["--mount"], setup)


SAYS_TPU = """emit '{"event":"started","backend":"tpu","device_count":8}'"""


@pytest.mark.parametrize(
    ("body", "chips", "code", "backend", "tpu"),
    [
        (SAYS_TPU, True, 0, "proven", "proven"),
        (SAYS_TPU, False, 0, "proven", "failed"),
        (
            "exec 3< /dev/vfio/0; until grep -q vfio run/environment.json; do sleep 0.01; done",
            True,
            0,
            "proven",
            "proven",
        ),
        ("exec 3< /dev/vfio/vfio; sleep 0.2", True, 1, "failed", "failed"),
        ("""emit '{"event":"started","backend":"cpu"}'; sleep 600""", True, 1, "failed", "failed"),
    ],
)
def test_a_tpu_run_needs_evidence(cli, body, chips, code, backend, tpu):
    cli.launch("--platform", "tpu", *cli.job(body), prefix=on_tpu_host(cli, chips), code=code)
    claims = cli.claims()
    assert (claims["backend"], claims["tpu"]) == (backend, tpu)
    assert (claims["distributed"], claims["cleanup"]) == ("pending", "pending")


def test_the_process_that_holds_the_tpu_is_named(cli):
    cli.job("exit 1")
    script = """exec 3< /dev/vfio/0; echo $$ > holder
        "$0" doctor --platform tpu --json > doctor 3<&-
        "$0" launch --platform tpu -- ./job.sh 3<&-; exit $?"""
    result = cli(prefix=[*on_tpu_host(cli), "sh", "-c", script], code=1)
    holder = f"process {(cli.folder / 'holder').read_text().strip()} (sh) holds /dev/vfio/0"
    checks = {check["name"]: check for check in read_json(cli.folder / "doctor")["checks"]}
    assert holder in result.err and holder in checks["tpu in use"]["detail"]
    assert (
        checks["tpu"]["detail"] == "2 chip(s), v5e"
        and "jax 0.10.2" in checks["frameworks"]["detail"]
    )


def test_a_terminal_gets_one_live_line_and_a_pipe_plain_ones(cli):
    job = cli.job("echo hello; progress 1 0.5; save 1; await -e go")
    terminal, inside = pty.openpty()
    launcher = cli.start_launch("--steps", 1, *job, stdout=inside, stderr=inside)
    os.close(inside)
    shown = bytearray()
    wait_for(
        lambda: (
            shown.extend(os.read(terminal, 4096))
            or b"\r\x1b[Kstep 1/1  loss 0.5  saved at 1" in shown
        )
    )
    cli.write("go", "")
    wait_for(lambda: shown.extend(os.read(terminal, 4096)) or b"next: tpu-run verify" in shown)
    cli.finish(launcher)
    os.close(terminal)
    assert b"hello" in shown and b"{" not in shown
    piped = cli.launch("--steps", 1, *cli.job("progress 1 0.5; sleep 0.3"), run="piped")
    assert "step 1/1  loss 0.5" in piped.err and "\x1b" not in piped.err
    assert json.loads(piped.out)["status"] == "completed"


def test_a_save_from_a_thread_that_outlives_the_main_one_counts(cli):
    script = (
        "import threading, tpu_run\n"
        "def train():\n"
        "    threading.main_thread().join()\n"
        "    (path := tpu_run.checkpoint_dir / 'step-1').write_text('weights')\n"
        "    tpu_run.saved(1, path)\n"
        "threading.Thread(target=train).start()\n"
    )
    assert cli.launch("--", "python3", "-c", script).json["checkpoint_step"] == 1


def test_large_params_never_arrive_with_a_secret_masked(cli):
    params = {"api_key": "abcdefghijkl", "big": "x" * 110_000}
    cli.write("tpu-run.json", json.dumps({"params": params}))
    result = cli.launch("--", "python3", "-c", "import tpu_run", code=1)
    assert "cannot hold a secret" in result.err


def test_without_the_launcher_the_folder_for_outputs_is_there_too(cli):
    cli.write("tpu_run.py", cli("generate", "module").out)
    script = "import tpu_run; list(tpu_run.steps(1)); (tpu_run.output_dir / 'final').touch()"
    subprocess.run(["python3", "-c", script], cwd=cli.folder, env=cli.env, check=True)
    assert (cli.folder / "outputs/final").exists()
