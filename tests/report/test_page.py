"""The page, as Chromium shows it."""

import os
import re
import subprocess

import pytest

from harness import BINARY, contents, read_json, wait_for

from . import forged

MARKUP = "<img src=x onerror=alert(1)>\"'&amp;"
FAILS_ONCE = """for n in $(seq $((TPU_RUN_RESUME_STEP + 1)) 9); do
  progress $n $((100 * TPU_RUN_RESUME_STEP + n)); [ $n != 4 ] || save 4; sleep 0.03
  [ $n$TPU_RUN_RESUME_STEP != 60 ] || { echo out of memory >&2; exit 1; }
done"""


def phases(page):
    return {text.split("\n")[0]: text.split("\n")[1:] for text in page.each(".phases li")}


def test_it_opens_with_the_claims_that_verify_gives(cli, show):
    cli.launch()
    before = contents(cli.run_dir)
    page = show()
    assert page.each("section", "e.id")[0] == "claims"
    shown = zip(page.each(".claims b"), page.each(".claims em"), strict=True)
    assert dict(shown) == cli.claims()
    assert cli("verify", "run", "--json").json["id"] in page.text("#commands")
    assert "params.seed" in page.text("#config") and "os.name" in page.text("#environment")
    assert contents(cli.run_dir) == before


@pytest.mark.parametrize(
    ("own_job", "placement"), [(False, ()), (True, ()), (True, ("--hosts", 2))]
)
def test_its_commands_verify_and_replay(cli, show, own_job, placement):
    job = cli.job("progress 1 0.5; save 1") if own_job else ()
    cli.launch("--steps", 1, *placement, *job, run="a 'b'")
    script = show("a 'b'").text("#commands pre")
    (cli.folder / "job.sh").unlink(missing_ok=True)
    env = cli.env | {"PATH": f"{BINARY.parent}:{cli.env['PATH']}"}
    done = subprocess.run(
        ["sh", "-ec", script], cwd=cli.folder, env=env, check=True, capture_output=True
    )
    assert b"EQUAL" in done.stdout
    assert len(list(cli.folder.glob("replay-*/run/hosts/*"))) == (2 if placement else 0)


def test_text_stays_text(cli, show):
    metric = "</svg><script>alert(2)</script>"
    job = cli.job(
        f"""emit '{{"event":"progress","step":1,"{metric}":1}}'
        cat said >&2; printf '\\377\\033[31mred\\033[0m 1%%\\r100%%\\n' >&2; exit 1""",
        name="<marquee>.sh",
    )
    cli.write("said", f"</pre>{MARKUP}\n")
    cli.launch("--set", f"env.NOTE={MARKUP}", *job, run=MARKUP, code=1)
    page = show(MARKUP)
    assert page.each("img, script, marquee, [onerror]") == []
    assert page.text("h1") == MARKUP and page.evaluate("document.title").startswith(MARKUP)
    assert page.each("figcaption b") == [metric]
    assert page.text("#attempts pre") == f"</pre>{MARKUP}\n100%\n"
    assert MARKUP in page.text("#config") and "<marquee>.sh" in page.text("#config")


def test_a_failure_that_was_made_good(cli, show):
    cli.launch("--steps", 9, "--set", "retries=1", *cli.job(FAILS_ONCE))
    page = show()
    marks = page.each("figure:first-child .plot i", "e.title")
    assert marks == ["saved at step 4", "attempt 2 began at step 4"]
    assert len(page.each("figure:first-child g.redone", "1")) == 1
    assert page.each(".attempts .badge") == ["failed", "completed"]
    assert page.each("#attempts pre", "e.textContent") == ["out of memory\n"]
    assert page.each("figcaption b") == ["loss", "steps a second"]


def test_where_the_time_and_money_went(cli, show):
    forged.preempted_run(cli.run_dir)
    page = show()
    assert {name: (time, rest.split(" · ")[1]) for name, (time, rest) in phases(page).items()} == {
        "waiting": ("2m30s", "$0.00"),
        "set-up": ("2m20s", "$1.40"),
        "compile": ("1m00s", "$0.60"),
        "training": ("1m20s", "$0.80"),
        "redone": ("10s", "$0.10"),
        "saving": ("20s", "$0.20"),
        "idle": ("38s", "$0.38"),
    }
    assert "$3.48" in page.text(".figures") and "4 × v6e" in page.text(".lead")  # noqa: RUF001
    assert set(page.each(".plot .preemption", "e.title")) == {"preempted after step 25"}


def test_an_unknown_price_is_not_zero(cli, show):
    end = forged.attempt(cli.run_dir, 1, forged.T0, range(1, 9))
    forged.ledger(cli.run_dir, forged.lease(forged.T0, forged.T0, end, price=None))
    page = show()
    assert "unknown" in page.text(".figures") and "$" not in page.text()


def test_a_run_on_anothers_rental_has_no_cost(cli, show):
    forged.attempt(cli.run_dir, 1, forged.T0, range(1, 9))
    forged.ledger(cli.run_dir)
    assert "$" not in show().text()


def test_runs_are_overlaid(cli, show):
    cli.launch(run="a/run")
    cli.launch("--steps", 20, run="b/run")
    page = show("a/run", "b/run")
    assert page.each(".legend .name") == ["a/run", "b/run"]
    colours = page.each(
        ".charts:not(.small) figure:first-child .mean", "getComputedStyle(e).stroke"
    )
    assert len(set(colours)) == 2
    assert page.each("#config > table .differs th") == ["steps"]


def test_a_spike_among_many_steps_stands_out(cli, show):
    line = '{{"event":"progress","step":{},"loss":{}}}\n'
    steps = range(1, 50_001)
    cli.write("events", "".join(line.format(n, 9 if n == 37_501 else 1 + n % 2) for n in steps))
    cli.launch(*cli.job('cat events > "$TPU_RUN_EVENTS"'))
    page = show()
    spiked = "[749, 750, 751, 752, 400].map(x => e.isPointInStroke(new DOMPoint(x, 100)))"
    *near, elsewhere = page.each(".range", spiked)[0]
    assert any(near) and not elsewhere
    assert (cli.folder / "report.html").stat().st_size < 100_000


@pytest.mark.parametrize(
    "losses", ["1 NaN NaN 2 Infinity", "NaN NaN", "0 0", "1e308 -1e308", "5e-324 1e308", "3"]
)
def test_any_losses_can_be_drawn(cli, show, losses):
    cli.launch(*cli.job(f"n=0; for loss in {losses}; do progress $((n += 1)) $loss; done"))
    page = show()
    assert len(page.each(".plot .not-finite")) == len(re.findall("NaN|Inf", losses))
    assert ("first not finite" in page.text(".figures")) == ("NaN" in losses)
    assert not re.search("nan|inf", "".join(page.each(".plot", "e.innerHTML")).replace("fini", ""))
    assert 2 <= len(page.each(".y")) <= 16


def test_a_run_with_no_metrics(cli, show):
    cli.launch("--", "true")
    page = show()
    assert "No metrics were reported" in page.text("#curves")
    assert list(phases(page)) == ["no steps reported"]


def test_a_run_that_is_going_on(cli, show):
    cli.start_launch(*cli.job("progress 1 0.5; await -e never"))
    events = cli.run_dir / "events.jsonl"
    wait_for(lambda: events.exists() and events.read_text())
    page = show()
    assert page.text(".lead").startswith("running") and set(page.each(".claims em")) == {"pending"}


def test_a_slice(cli, show):
    cli.launch("--hosts", 2, *cli.job("progress 1 0.5; save 1"))
    page = show()
    assert "2 hosts of one machine" in page.text(".lead") and page.each("figcaption b") == ["loss"]


def test_many_attempts(cli, show):
    for number in range(1, 201):
        folder = cli.run_dir / ("" if number == 200 else f"history/attempt-{number:04}")
        forged.attempt(folder, number, forged.T0 + 1000 * number, range(number, number + 5))
    page = show()
    assert "188 more attempts" in page.text("#attempts") and "200 attempts" in page.text(".figures")


@pytest.mark.parametrize("name", ["run.json", "config.json", "environment.json", "events.jsonl"])
@pytest.mark.parametrize("damage", [b"", b'{"status": [1], "slice": 7, "os": []}\n\xff'])
def test_damage_is_shown_first(cli, show, name, damage):
    cli.launch()
    (cli.run_dir / name).write_bytes(damage)
    page = show(code=1)
    assert "damaged" in page.each(".notice")[0] and "proven" not in page.each(".claims em")


def test_a_strangers_link_is_not_followed(cli, show):
    cli.launch("--", "false", code=1)
    cli.write("private", "a key of the reader's")
    (cli.run_dir / "stderr.log").unlink()
    (cli.run_dir / "stderr.log").symlink_to("../private")
    forged.write_json(
        cli.run_dir / "run.json", read_json(cli.run_dir / "run.json") | {"attempt": 10**18}
    )
    show(code=1)
    assert "key of the reader" not in (cli.folder / "report.html").read_text()


def contrast(page, selector):
    def brightness(colour):
        red, green, blue = (int(part) / 255 for part in re.findall(r"\d+", colour)[:3])
        return 0.2126 * red**2.2 + 0.7152 * green**2.2 + 0.0722 * blue**2.2 + 0.05

    (paper,) = map(brightness, page.each("body", "getComputedStyle(e).backgroundColor"))
    inks = map(brightness, page.each(selector, "getComputedStyle(e).color"))
    return paper, min(max(ink / paper, paper / ink) for ink in inks)


@pytest.mark.parametrize(
    ("view", "is_dark"),
    [
        ({}, False),
        ({"scheme": "dark"}, True),
        ({"width": 340}, False),
        ({"scheme": "dark", "media": "print", "width": 700}, False),
    ],
)
def test_it_is_legible(cli, show, view, is_dark):
    forged.preempted_run(cli.folder / ("long" * 30))
    cli.launch(*cli.job(f"echo {'x' * 500} >&2; exit 1"), code=1)
    page = show("long" * 30, "run", **view)
    paper, least = contrast(page, "h1, td, th, dd, pre, span, em, .x")
    assert (paper < 0.5) == is_dark and least > 4.5
    assert page.evaluate("document.documentElement.scrollWidth") <= view.get("width", 1200)


def test_it_prints_on_two_pages(cli, show):
    forged.preempted_run(cli.run_dir)
    assert 1 <= len(re.findall(rb"/Type /Page\b", show().pdf())) <= 2


def test_where_it_is_written(cli):
    cli.launch()
    cli.refused("report", "run", "-o", "run/outputs/page.html", saying="would no longer verify")
    cli.refused("report", "run", "-o", ".", saying="names no file")
    cli.refused("report", "run", "nowhere", saying="there is no folder nowhere")
    assert cli("report", "run", "-o", "new/page.html", "--json").json["file"] == "new/page.html"
    assert cli("report", "run", "-o", "-").out == (cli.folder / "new/page.html").read_text()
    assert cli("report", "./run/", "--json").json["file"] == "run.html"
    assert cli("report", "run", "run", "--json").json["file"] == "run-and-1-more.html"
    os.mkfifo(cli.folder / "pipe")
    writer = cli.start("report", "run", "-o", "pipe")
    assert (cli.folder / "pipe").read_text().endswith("</html>\n")
    cli.finish(writer)


def test_it_replaces_only_its_own_documents(cli):
    cli.launch()
    for name in ["page.html", "metrics.csv"] * 2:
        cli("report", "run", "-o", name)
    assert (cli.folder / "metrics.csv").read_text() == cli("report", "run", "--csv").out
    cli.write("train.py", "mine")
    cli.refused("report", "run", "-o", "train.py", saying="exists already")
    cli.refused("report", "run", "--csv", "-o", "page.html", saying="exists already")
