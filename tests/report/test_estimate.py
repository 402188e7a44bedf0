import random

import pytest
from pytest import approx

from harness import read_json

from . import forged

# One attempt of the forged pilot, without its steps: set-up 60 + 10, compile 30, end 5 + 4 + 20.
OVERHEAD_S = 129
STEP_S = 2 + 15 / 39


def estimate(cli, *arguments):
    return cli("estimate", "run", *arguments, "--json").json


@pytest.fixture
def pilot(cli):
    forged.rented_pilot(cli.run_dir)


def test_a_class_from_a_rented_pilot(cli, pilot):
    result = estimate(cli, "--steps", 3900, "--learners", 20, "--attempts", 3)
    assert result["measured_on_accelerator"] and result["accelerator"] == "v6e-4"
    assert result["attempt_s"] == approx(
        {"set-up": 70, "compile": 30, "training": 7800, "saving": 1500, "idle": 29}
    )
    hours = 60 * (OVERHEAD_S + 3900 * STEP_S) / 3600
    offers = result["offers"]
    assert offers["on-demand"]["total_cost_usd"] == approx(hours * 4 * 2.7)
    assert offers["flex-start"]["total_cost_usd"] == approx(hours * 4 * 1.35)
    assert hours * 4 * 1.22 < offers["spot"]["total_cost_usd"] < hours * 4 * 1.22 * 1.02
    assert result["lifetime_s"] == 197 * 60
    assert result["prices_dated"] in cli("estimate", "run").out


def test_a_real_pilot_that_reports_only_steps(cli):
    job = cli.job('sleep 0.3; for n in $(seq "$TPU_RUN_STEPS"); do sleep 0.1; progress $n; done')
    cli.launch("--steps", 6, *job)
    result = estimate(cli, "--steps", 1000, "--setup", 0, "--idle", 0)
    assert 50 < result["offers"]["on-demand"]["attempt_s"] < 2000
    assert result["pilot"]["timed_steps"] <= 5, "the first step holds the start"


def test_spot_agrees_with_a_simulation(cli, pilot):
    def simulate(chance):
        paid, stretches_left = 0, 100
        while stretches_left > 0:
            life = chance.expovariate(1 / 300)
            done = min(max(life - 100, 0) // (10 * STEP_S), stretches_left)
            stretches_left -= done
            paid += life if stretches_left else 100 + done * 10 * STEP_S
        return paid + 29

    chance = random.Random(0)
    mean = sum(simulate(chance) for _ in range(3000)) / 3000
    spot = estimate(cli, "--steps", 1000, "--preempt-every", "5 min")["offers"]["spot"]
    assert spot["attempt_s"] == approx(mean, rel=0.02)


def test_a_long_run_that_never_saves_cannot_use_spot(cli):
    forged.rented_pilot(cli.run_dir, every=None)
    offers = estimate(cli, "--steps", "1e6")["offers"]
    assert offers["spot"]["total_cost_usd"] is None and offers["flex-start"]["restarts"] == 3


@pytest.mark.parametrize("flags", [(), ("--speedup", 50), ("--accelerator", "v5e-4")])
def test_a_cpu_pilot_is_never_a_tpu_measurement(cli, flags):
    cli.launch()
    assert estimate(cli, *flags)["measured_on_accelerator"] is False
    said = cli("estimate", "run", *flags, "--request", "request.md").out
    assert said.startswith("NOT A TPU MEASUREMENT") and "too few to trust" in said
    assert "NOT A TPU MEASUREMENT" in (cli.folder / "request.md").read_text().splitlines()[2]


def test_nor_is_a_cpu_job_on_a_rented_tpu_or_a_mere_report(cli):
    forged.rented_pilot(cli.run_dir, platform="cpu")
    assert estimate(cli)["basis"].startswith("NOT A TPU MEASUREMENT")
    forged.rented_pilot(cli.run_dir)
    forged.write_json(cli.run_dir / "environment.json", {"accelerators": []})
    forged.reseal(cli.run_dir)
    assert estimate(cli)["basis"].startswith("NOT A TPU MEASUREMENT")


def test_nor_is_another_tpu(cli, pilot):
    result = estimate(cli, "--accelerator", "v6e-16", "--speedup", 4)
    assert not result["measured_on_accelerator"] and result["attempt_s"]["training"] == approx(20)


def test_attempts_on_the_cpu_do_not_count_towards_a_tpus_speed(cli):
    earlier = cli.run_dir / "history/attempt-0001"
    end = forged.attempt(earlier, 1, forged.T0, range(1, 21), platform="cpu", step_s=90)
    forged.attempt(cli.run_dir, 2, end, range(21, 41))
    result = estimate(cli)
    assert result["measured_on_accelerator"] and result["pilot"]["step_s"] == approx(2)
    assert result["offers"]["on-demand"]["price_per_hour"] == approx(4 * 3.24), "the dearest zone"


def test_hosts_that_share_a_machine_share_its_chips(cli, pilot):
    environment = read_json(cli.run_dir / "environment.json")
    hosts = [{"name": f"host {n}", "machine": "0a", "attempt": 1} for n in (0, 1)]
    environment["slice"] = {"hosts": hosts, "rehearsed": True, "shared_folder": False}
    forged.write_json(cli.run_dir / "environment.json", environment)
    forged.reseal(cli.run_dir)
    assert not estimate(cli, "--accelerator", "v6e-8")["measured_on_accelerator"]
    assert estimate(cli, "--accelerator", "v6e-4")["measured_on_accelerator"]


def test_an_attempt_that_fell_back_to_the_cpu_is_not_timed(cli):
    earlier = cli.run_dir / "history/attempt-0001"
    end = forged.attempt(earlier, 1, forged.T0, range(1, 21), "failed", step_s=90)
    events = earlier / "events.jsonl"
    events.write_text(events.read_text().replace('"tpu"', '"cpu"'))
    forged.attempt(cli.run_dir, 2, end, range(21, 41))
    assert estimate(cli)["pilot"]["step_s"] == approx(2)


def test_a_resume_out_of_turn_does_not_make_saves_seem_frequent(cli):
    end = forged.attempt(cli.run_dir / "history/attempt-0001", 1, forged.T0, range(1, 19))
    forged.attempt(cli.run_dir, 2, end, range(19, 31))
    assert "the pilot saved every 10 steps" in cli("estimate", "run").out


def test_figures_and_places_read_as_they_should(cli):
    forged.rented_pilot(cli.run_dir, step_s=0.0998, every=None)
    text = cli("estimate", "run", "--zone", "us-east5", "--request", "-").out
    assert "at 99.8ms a step" in text and "| Region | us-east5 |" in text


def test_prices(cli, pilot):
    offers = estimate(cli, "--zone", "me-west1-a")["offers"]
    assert offers["on-demand"]["total_cost_usd"] is None
    own = '{"dated": "2030-01", "generations": {"v6e": {"prices": {"spot": {"us-east5": 0.1}}}}}'
    result = estimate(cli, "--catalogue", cli.write("prices.json", own))
    assert result["offers"]["spot"]["price_per_hour"] == approx(0.4)
    assert result["prices_dated"] == "2030-01"


def test_the_credit_request(cli, pilot):
    flags = ["--steps", 3900, "--learners", 20, "--attempts", 3, "--owner", "the course's staff"]
    text = cli("estimate", "run", *flags, "--goal", "<b>a|b\n# c", "--request", "-").out
    for wanted in (
        r"Goal: \<b\>a\|b \# c",
        "| Hardware | v6e-4, 4 chips |",
        "| Hosts | 1 |",
        "| Region | us-east5 |",
        "| Longest rental | 3h17m",
        r"| Credit, at on-demand prices | \$2,128.00 |",
        "| idle | 29s |",
        "cleans up: the course's staff",
        "ends: **TO DO",
        cli("verify", "run", "--json").json["id"],
    ):
        assert wanted in text
    assert "some-project" not in text


def test_a_request_that_was_filled_in_is_not_replaced(cli, pilot):
    for _ in range(2):
        cli("estimate", "run", "--request", "request.md")
    cli.write("request.md", (cli.folder / "request.md").read_text().replace("TO DO", "mine"))
    cli.refused("estimate", "run", "--request", "request.md", saying="exists already")


def test_a_pilot_that_failed_says_so(cli):
    forged.rented_pilot(cli.run_dir, status="failed")
    assert "The pilot did not complete (failed)" in cli("estimate", "run").out


def test_refusals(cli, pilot):
    for flag, value in [
        ("--steps", 0),
        ("--learners", 1.5),
        ("--speedup", "nan"),
        ("--idle", "soon"),
        ("--zone", "nowhere"),
        ("--preempt-every", 0),
    ]:
        cli.refused("estimate", "run", flag, value, saying=f"{flag} cannot be")
    cli.refused("estimate", "run", "--accelerator", "v6e-3", saying="the nearest is")
    cli.refused("estimate", "run", "--goal", "x", saying="--request")
    cli.launch("--", "true", run="silent")
    cli.refused("estimate", "silent", saying="no timed steps")
    (cli.run_dir / "events.jsonl").write_text("")
    assert "does not verify" in cli("estimate", "run", code=1).err
