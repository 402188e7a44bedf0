import csv
import json

from harness import read_events

from .test_page import FAILS_ONCE


def rows(cli, *runs):
    return list(csv.DictReader(cli("report", *(runs or ["run"]), "--csv").out.splitlines()))


def launch_with(cli, *events, run="run"):
    cli.write("events", "".join(json.dumps({"event": "progress", **e}) + "\n" for e in events))
    cli.launch(*cli.job('cat events > "$TPU_RUN_EVENTS"'), run=run)


def test_its_numbers_are_the_events(cli):
    cli.launch()
    steps = [event for event in read_events(cli.run_dir) if event["event"] == "progress"]
    names = ["step", "time", "loss", "examples", "update_s"]
    assert [[float(row[n]) for n in names] for row in rows(cli)] == [
        [event[n] for n in names] for event in steps
    ]


def test_the_later_attempt_wins(cli):
    cli.launch("--steps", 9, "--set", "retries=1", *cli.job(FAILS_ONCE))
    assert [(row["attempt"], row["step"], row["loss"]) for row in rows(cli)] == [
        *[("1", f"{n}", f"{n}") for n in range(1, 5)],
        *[("2", f"{n}", f"{400 + n}") for n in range(5, 10)],
    ]


def test_reports_of_one_step_make_one_row(cli):
    launch_with(
        cli,
        {"step": 2, "loss": 5, "nested": {"a": [1, {"b": 2}]}, "note": '},"x":3'},
        {"step": 3, "loss": float("nan"), "é": "0.25"},
        {"step": 2, "loss": -1.5, "accuracy": 0.5},
    )
    assert [list(row.items())[4:] for row in rows(cli)] == [
        [("loss", "-1.5"), ("accuracy", "0.5"), ("é", "")],
        [("loss", "NaN"), ("accuracy", ""), ("é", "0.25")],
    ]


def test_no_cell_is_a_formula(cli):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", 'a,"b"\n=1', "a;=1", "run"]
    launch_with(cli, {"step": 1, "note": "=2+2", **dict.fromkeys(names, 7)}, run="=cmd()")
    (row,) = rows(cli, "=cmd()")
    assert row["run"] == "'=cmd()"
    assert {name for name, value in row.items() if value == "7"} == {
        *["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", 'a,"b" =1', "a;'=1", "worker_run"]
    }


def test_several_runs_share_the_columns(cli):
    launch_with(cli, {"step": 1, "a": 1}, run="one")
    launch_with(cli, {"step": 1, "b": 2}, run="two")
    cli.launch("--", "true", run="none")
    table = rows(cli, "one", "none", "two")
    assert [(row["run"], row["a"], row["b"]) for row in table] == [
        ("one", "1", ""),
        ("two", "", "2"),
    ]
