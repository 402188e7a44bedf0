"""docs/limits.md: input past a limit is refused by name, in little time and memory."""

import json
import os
import random
import shutil
import subprocess

import pytest

from harness import capped, read_events, read_json
from report.forged import preempted_run, reseal, write_json

LAUNCH = ("launch", "--platform", "cpu", "--run-dir", "run")
READERS = [
    ("verify", "run"),
    ("status", "run"),
    ("status",),
    ("report", "run", "-o", "page.html"),
    ("compare", "run", "run"),
    ("publish", "run", "-o", "copy"),
    ("launch", "--resume", "--run-dir", "run", "--steps", 4),
]


def said(cli, *arguments, code=None, megabytes=200, **options):
    result = cli(*arguments, code=code, prefix=capped(megabytes), **options)
    assert result.code in (0, 1, 2), (arguments, result.code)
    assert "not enough memory" not in result.out + result.err, arguments
    return result.out + result.err


def nested(levels):
    return "[" * levels + "]" * levels


def edit(run, name, **fields):
    write_json(run / name, read_json(run / name) | fields)
    reseal(run)


@pytest.fixture
def run(cli):
    cli.launch("--steps", 2)
    return cli.run_dir


def test_a_config_of_the_greatest_size_and_depth_resumes(cli):
    text = '{"params": {"deep": ' + nested(62) + ', "wide": ' + json.dumps([0] * 500_000) + "}}"
    cli.write("big.json", text.ljust(16_000_000))
    job = cli.job("save $TPU_RUN_STEPS")
    cli.launch("--config", "big.json", "--steps", 1, *job)
    cli.resume("--steps", 2)
    assert cli.claims()["integrity"] == "proven"


@pytest.mark.parametrize(
    ("config", "saying"),
    [
        (lambda: " " * 16_000_001, "limit of 16 MB"),
        (lambda: '{"params": {"a": ' + nested(63) + "}}", "over 64 deep"),
        (lambda: '{"params": {"a": [' + ",".join([nested(60)] * 3000) + "]}}", "limit of 16 MB"),
        (lambda: "/* " * 5_000_000, "not valid JSON"),
        (lambda: json.dumps({"params": {"a_token": "x" * 200_001}}), "a_token is over the"),
        (lambda: json.dumps({"params": {"a_token": [*range(10**8, 10**8 + 10_001)]}}), "of 10000"),
    ],
)
def test_a_config_past_a_limit(cli, config, saying):
    cli.write("tpu-run.json", config())
    cli.refused(*LAUNCH, "--", "true", saying=saying, prefix=capped(200))


def test_set_cannot_nest_deeper_than_a_file(cli):
    assignment = "params" + ".a" * 40 + "=" + nested(40)
    cli.refused(*LAUNCH, "--set", assignment, "--", "true", saying="over 64 deep")


def test_a_config_may_come_through_the_shells_pipe_but_not_without_end(cli):
    for producer, saying in [(["echo", '{"steps": 3}'], '"last_step": 3'), (["yes"], "of 16 MB")]:
        with subprocess.Popen(producer, stdout=subprocess.PIPE) as pipe:
            flags = ("--platform", "cpu", "--config", "/dev/stdin")
            assert saying in said(cli, "launch", *flags, stdin=pipe.stdout)


def test_too_many_hosts(cli):
    hosts = [f"--ssh=-not-a-host-{index}" for index in range(4097)]
    cli.refused(*LAUNCH, *hosts, saying="to 4096")
    cli.refused(*LAUNCH, "--hosts", 257, saying="to 256")


def test_a_script_for_init(cli):
    cli.write("train.py", "#" * 20_000_001)
    cli.refused("init", saying="limit of 20 MB", prefix=capped(200))
    cli.write(
        "train.py", "p.add_argument('--steps', default=7)\n" + "p.add_argument('--a'" * 100_000
    )
    said(cli, "init", code=0, megabytes=1000)
    assert "{steps}" in (cli.folder / "tpu-run.json").read_text()


@pytest.mark.heavy
def test_a_helper_that_never_stops_printing(cli):
    cli.write("bin/python3", "#!/bin/sh\nexec cat /dev/zero").chmod(0o755)
    cli.write("train.py", "import jax")
    path = {"PATH": f"{cli.folder}/bin:{cli.env['PATH']}"}
    assert "python3 cannot be run" in said(cli, "init", env=path, megabytes=3500)


def test_events_at_and_just_past_their_limits(cli):
    def padded(size):
        return '{"event":"big","a":"' + "x" * (size - 22) + '"}'

    def deep(levels):
        return '{"event":"checkpoint","step":1,"state":{"a":' + nested(levels - 2) + "}}"

    lines = [padded(4 << 20), padded((4 << 20) + 1), deep(64), deep(65), *["?" * 2000] * 1500]
    cli.write("lines", "\n".join(lines))
    said(cli, *LAUNCH, *cli.job('cat lines >> "$TPU_RUN_EVENTS"'), code=0)
    assert [event["event"] for event in read_events(cli.run_dir)] == ["big", "checkpoint"]
    kept = (cli.run_dir / "bad-events.log").read_text().splitlines()
    assert "limit is 4 MiB" in kept[0] and "limit is 64" in kept[1]
    assert len(kept) == 1000 and kept[-1].count("?") == 1000
    assert read_json(cli.run_dir / "run.json")["bad_events"] == 1502
    assert cli.claims()["checkpoint"] == "proven"


def test_saves_of_one_path_faster_than_the_disk(cli):
    job = cli.job(
        'echo w > "$TPU_RUN_CHECKPOINT_DIR/last"; for i in $(seq 50000); do saved $i last; done'
    )
    said(cli, *LAUNCH, *job, code=0)
    assert cli.status()["checkpoint_step"] == 50_000


def test_a_checkpoint_reported_file_by_file(cli):
    job = cli.job(
        'cd "$TPU_RUN_CHECKPOINT_DIR"; mkdir step-1; seq -f step-1/%g 5000 -1 1 | xargs touch\n'
        "for i in $(seq 5000 -1 1); do saved 1 step-1/$i; done"
    )
    said(cli, *LAUNCH, *job, code=0)
    record = read_json(cli.run_dir / "checkpoint.json")
    assert (record["path"], len(record["files"])) == ("step-1/5000", 5000)


def make_huge(path):
    path.touch()
    os.truncate(path, 1_000_000_001)


@pytest.mark.parametrize("name", ["run.json", "SHA256SUMS", "config.json", "elsewhere.json"])
@pytest.mark.parametrize("stand_in", [os.mkfifo, lambda path: path.symlink_to("/dev/zero")])
def test_a_pipe_or_a_device_in_place_of_a_record(cli, run, name, stand_in):
    (run / name).unlink(missing_ok=True)
    stand_in(run / name)
    (cli.folder / "runs").symlink_to(".")
    assert name in said(cli, "verify", "run", code=1)
    for command in READERS:
        said(cli, *command)


@pytest.mark.parametrize(("name", "limit"), [("run.json", "300 MB"), ("SHA256SUMS", "1 GB")])
def test_a_huge_record(cli, run, name, limit):
    make_huge(run / name)
    assert f"{name} is over the limit of {limit}" in said(cli, "compare", "run", "run")


@pytest.mark.parametrize(
    ("name", "text", "saying"),
    [
        ("config.json", lambda: '{"a":' + nested(128) + "}", "over 128 deep"),
        ("config.json", lambda: '{"a":[' + "0," * 20_000_000 + "0]}", "20000000 values"),
        ("events.jsonl", lambda: '{"event":"x"}' + " " * (17 << 20) + "\n", "limit of 16 MiB"),
        ("environment.json", lambda: json.dumps({"slice": {"hosts": [{}] * 4097}}), "to 4096"),
    ],
)
def test_a_sealed_record_past_a_limit(cli, run, name, text, saying):
    (run / name).write_text(text())
    reseal(run)
    assert saying in said(cli, "verify", "run", code=1)


def test_a_long_key_above_many_others(cli, run):
    edit(run, "config.json", params={"k" * 1_000_000: dict.fromkeys(range(100_000), 0)})
    assert "limit of 300 MB" in said(cli, "compare", "run", "run", code=2, megabytes=1000)


@pytest.mark.parametrize(
    ("field", "saying"),
    [({"attempt": 10**18}, "1 to 100000"), ({"resume_step": -(2**63)}, "0 to 9000000000000000")],
)
def test_a_count_past_its_limit(cli, run, field, saying):
    edit(run, "run.json", **field)
    for command in ("verify", "run"), ("status", "run"), ("compare", "run", "run"):
        assert saying in said(cli, *command)


def test_the_last_attempt_is_read_but_not_resumed(cli, run):
    edit(run, "run.json", attempt=100_000)
    assert cli.status()["attempt"] == 100_000
    cli.refused("launch", "--resume", "--run-dir", "run", "--steps", 4, saying="1 to 100000")


def test_a_log_without_a_newline_is_not_published(cli):
    cli.launch(*cli.job("head -c 300000001 /dev/zero | tr '\\0' x"), stderr=subprocess.DEVNULL)
    assert "limit of 300 MB" in said(cli, "publish", "run", "-o", "copy", megabytes=1200)
    assert not (cli.folder / "copy").exists()


def test_steps_that_only_fall_are_compared(cli):
    job = cli.job(
        """seq 600000 -1 1 | sed 's/.*/{"event":"progress","step":&}/' >> "$TPU_RUN_EVENTS"; save 1"""
    )
    cli.launch(*job)
    result = cli("compare", "run", "run", "--json", prefix=capped(400))
    assert result.json["curves"]["common_steps"] == 600_000


def test_many_links_and_many_missing_files(cli, run):
    names = [f"outputs/{index}" for index in range(100_000)]
    edit(run, "run.json", unhashed=[f"{name}-link" for name in names])
    with (run / "SHA256SUMS").open("a") as manifest:
        manifest.writelines(f"{'0' * 64}  {name}\n" for name in names)
    assert "and 99995 more" in said(cli, "verify", "run", code=1, megabytes=400)


def places_in(value):
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places_in(value[key])


@pytest.mark.parametrize("rounds", [30, pytest.param(3000, marks=pytest.mark.heavy)])
def test_any_value_in_a_sealed_record_is_read_or_refused(cli, rounds):
    edges = [None, True, "", "NaN", "../x", [], {}, [1], 0, -1, 0.5, 1e-320, 1e308, -1e308]
    edges += [2**63 - 1, -(2**63), 9 * 10**15]
    chance = random.Random(1)
    preempted_run(cli.folder / "rented")
    cli.launch("--steps", 4, "--hosts", 2, run="slice")
    for _ in range(rounds):
        for made in (cli.run_dir, cli.folder / "copy"):
            shutil.rmtree(made, ignore_errors=True)
        shutil.copytree(cli.folder / chance.choice(["rented", "slice"]), cli.run_dir)
        path = chance.choice(sorted(cli.run_dir.rglob("*.json*")))
        lines = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
        records = [json.loads(line) for line in lines]
        holder, key = chance.choice([place for one in records for place in places_in(one)])
        holder[key] = chance.choice(edges)
        print(path, key, holder[key])
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
        reseal(cli.run_dir)
        for command in [*READERS[:-1], ("estimate", "run", "--steps", 100)]:
            said(cli, *command)
