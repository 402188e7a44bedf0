"""`init` writes a config that runs, and the schema agrees with the parser."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from harness import REPO, contents, read_json, require
from manual import switch_on

PLAIN_SCRIPT = '''"""import torch would be too heavy for this."""
import argparse, json, os
from pathlib import Path

from helpers import advance  # import jax

parser = argparse.ArgumentParser()
parser.add_argument("-n", "--max-steps", type=int, help="how many (at most)",
                    default=1_00)
parser.add_argument('--save_every', type=int, default=25)
parser.add_argument("--output-dir", type=Path, required=True)
parser.add_argument("--resume", type=Path)
flags = parser.parse_args()
state = json.loads(flags.resume.read_text()) if flags.resume else {"step": 0, "w": 1.0}
while state["step"] < flags.max_steps:
    state = advance(state)
    print(f"step {state['step']}: loss={state['w']:.6f}")
    if state["step"] % flags.save_every == 0:
        (flags.output_dir / "saving").write_text(json.dumps(state))
        os.replace(flags.output_dir / "saving", flags.output_dir / f"step-{state['step']}.json")
'''
HELPERS = 'def advance(state):\n    return {"step": state["step"] + 1, "w": state["w"] * 0.9}\n'


def drafted(cli, *arguments, **options):
    return cli("init", "--dry-run", "--json", *arguments, **options).json


@pytest.mark.parametrize("saved_as", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_an_unmodified_script_runs_reports_and_resumes(cli, saved_as):
    cli.write("train.py", saved_as(PLAIN_SCRIPT))
    cli.write("helpers.py", HELPERS)
    made = cli("init")
    assert made.out == (cli.folder / "tpu-run.json").read_text() and "warning" not in made.err
    assert "setup" not in made.out and len(made.out.splitlines()) < 40
    summary = cli("launch").json
    assert (summary["last_step"], summary["checkpoint_step"]) == (100, 100)
    assert summary["last_loss"] == pytest.approx(0.9**100, abs=1e-6)
    cli("check")


def test_the_loss_of_evaluation_is_not_taken_for_trainings(cli):
    lines = [
        "step {}: train_loss=0.25, val_loss=9.",
        "eval at step {}: loss 7",
        "step {} val loss 8",
    ]
    cli.write("train.py", "".join(f"print({line!r}.format(2))\n" for line in lines))
    cli("init")
    assert cli("launch", "--run-dir", "run").json["last_loss"] == 0.25
    assert cli("report", "run", "--csv").out.endswith(",0.25\n")


def test_an_empty_folder_gets_the_built_in_job_and_each_suggestion_is_valid(cli):
    config = cli("init").out
    assert cli("launch").json["status"] == "completed"
    cli.write("train.py", "pass")
    suggested = re.findall(r'^  // "(\w+)":', config, re.MULTILINE)
    assert suggested == ["command", "timeout", "cloud"]
    for key in suggested:
        config = switch_on(config, key)
    cli.write("tpu-run.json", config)
    assert set(suggested) <= set(cli("launch", "--dry-run").json["config"])
    assert "v5litepod-1" in cli("cloud", "run", "--dry-run").out


@pytest.mark.parametrize("example", ["flax", "huggingface", "slice", "torch-xla"])
def test_it_finds_what_the_examples_configs_say(cli, example):
    shutil.copy(REPO / "configs" / example / "train.py", cli.folder)
    cli("init")
    written = cli("launch", "--dry-run").json["config"]
    theirs = REPO / "configs" / example / "tpu-run.json"
    expected = cli("launch", "--dry-run", "--config", theirs).json["config"]
    for key in ("command", "steps", "metrics", "checkpoints"):
        assert written.get(key) == expected.get(key), key


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ('flags.DEFINE_integer("num_steps", 50, "x")', ["--num_steps", "{steps}"]),
        ('@click.option("--steps", default=50)', ["--steps", "{steps}"]),
        ('p.add_argument("--steps", default=-1)', []),
        ('p.add_argument("--steps", default=50 * 1000)', []),
        ('p.add_argument("--warmup-steps", default=5)', []),
        ('# p.add_argument("--steps", default=50)', []),
        ("HfArgumentParser((Mine, TrainingArguments))", ["--output_dir", "{checkpoint_dir}"]),
    ],
)
def test_only_flags_that_it_can_read_are_passed(cli, code, words):
    cli.write("train.py", code)
    assert drafted(cli)["config"]["command"] == ["python3", "train.py", *words]


def test_the_users_arguments_win_and_gaps_are_named(cli):
    cli.write(
        "train.py",
        'import torch\np.add_argument("--data", required=True)\np.add_argument("--steps", default=5)\n'
        'p.add_argument("--out")\np.add_argument("--resume", action="store_true")',
    )
    warnings = " ".join(drafted(cli)["warnings"])
    assert all(gap in warnings for gap in ("require --data", "lacks torch", "not torch_xla"))
    assert "may not be resumable" in warnings
    made = drafted(cli, "--platform", "TPU", "--", "--data", "a b", "--steps=9")
    config = made["config"]
    assert config["command"][2:] == ["--data", "a b", "--steps=9", "--out", "{checkpoint_dir}"]
    assert (config["platform"], config["checkpoints"]) == ("tpu", {"layout": "numbered"})
    assert "require" not in " ".join(made["warnings"])


@pytest.mark.parametrize("names", ['"-n", "--steps"', '"--steps", "-n"'])
@pytest.mark.parametrize("given", [["-n", "9"], ["-n9"]])
def test_a_flag_that_is_given_by_its_short_name_is_not_overridden(cli, names, given):
    cli.write("train.py", f"p.add_argument({names}, default=50)")
    assert drafted(cli, "--", *given)["config"]["command"][2:] == given
    assert drafted(cli)["config"]["command"][2:] == ["--steps", "{steps}"]


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (["model.py", "train.py", "main.py"], "train.py"),
        (["main.py", "scripts/finetune_lora.py"], "scripts/finetune_lora.py"),
        (["setup.py", "tests/train.py", "fit.py"], "fit.py"),
        (["-x.py"], "./-x.py"),
    ],
)
def test_it_finds_the_script(cli, files, command):
    for name in files:
        cli.write(name, "")
    assert drafted(cli)["config"]["command"] == ["python3", command]


def test_a_script_in_a_package_and_one_with_an_odd_name_run(cli):
    cli.write("lab/__init__.py", "")
    cli.write("lab/parts.py", "import numpy as np, yaml")
    cli.write("lab/train.py", "from . import (\n    parts,\n)")
    assert re.search(r"numpy==[\d.]+'? '?pyyaml==", cli("init").out)
    cli("launch")
    odd = 'a "b"\n$(c).py'
    cli.write(odd, "print('ran')")
    cli("init", "--force", odd)
    assert "ran" in cli("launch").err


def test_the_projects_own_environment_is_used(cli):
    cli.write("train.py", "import sys; print(sys.prefix)")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", cli.folder / "venv"], check=True)
    cli("init")
    assert str(cli.folder / "venv") in cli("launch").err


def test_a_host_gets_the_list_of_packages_and_the_tpu_runtime(cli):
    cli.write("train.py", "import flax")
    cli.write("requirements.txt", "flax")
    *_, listed, runtime = cli("init", "--json").json["config"]["setup"]
    assert listed.endswith("-r requirements.txt") and "jax[tpu]" in runtime
    assert cli("launch", "--dry-run").json["source"] == ["requirements.txt", "train.py"]
    subprocess.run(["git", "init", "-q"], cwd=cli.folder, check=True)
    assert "source" not in cli("init", "--force", "--json").json["config"]
    assert cli("launch", "--dry-run").json["source"] == ["requirements.txt", "train.py"]
    cli.write(".gitignore", "*.txt")
    assert "git ignores requirements.txt" in drafted(cli)["warnings"][-1]


def test_refusals_change_nothing(cli):
    cli.refused("init", "--", "--lr", "1", saying="no Python script")
    cli.write("a.py", "")
    cli.write("b.py", "")
    cli.write("../outside.py", "")
    cli.refused("init", saying="any of a.py and b.py")
    cli.refused("init", "absent.py", saying="No such file")
    cli.refused("init", "job.sh", saying="not a Python script")
    cli.refused("init", "../outside.py", saying="outside this folder")
    cli.refused("init", "a.py", "--", "--hf-token", "hf_0123456789", saying="a secret")
    cli.write("tpu-run.json", "mine")
    cli.refused("init", "a.py", saying="--force")
    before = contents(cli.folder)
    assert '"a.py"' in cli("init", "a.py", "--dry-run").out and contents(cli.folder) == before


# Debian's jsonschema, in the system's Python.
VALIDATE = """
import json, sys
from jsonschema import Draft7Validator
schema, configs = json.load(sys.stdin)
Draft7Validator.check_schema(schema)
print(json.dumps([Draft7Validator(schema).is_valid(config) for config in configs]))
"""


def validity(cli, configs):
    done = subprocess.run(
        ["/usr/bin/python3", "-c", VALIDATE],
        input=json.dumps([cli("generate", "schema").json, configs]),
        capture_output=True,
        text=True,
        check=False,
    )
    require("ModuleNotFoundError" not in done.stderr, "python3-jsonschema")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_schema_takes_real_configs_and_marks_mistakes(cli):
    cli.write("train.py", PLAIN_SCRIPT)
    good = [cli("init", "--json").json["config"] | {"$schema": "./tpu-run.schema.json"}]
    assert read_json(cli.folder / "tpu-run.schema.json") == cli("generate", "schema").json
    for path in REPO.glob("configs/*/tpu-run.json"):
        good.append(json.loads(re.sub(r"^ *//.*", "", path.read_text(), flags=re.MULTILINE)))
        good.append(
            cli("launch", "--dry-run", "--platform", "cpu", "--config", path).json["config"]
        )
    good += [{"timeout": "1h30m"}, {"timeout": "2 min"}, {"check": None}, {"cloud": {"iap": True}}]
    bad = [{"stepz": 1}, {"cloud": {"zone": "a"}}, {"check": {"steps": 0}}, {"metrics": "mine"}]
    bad += [{"timeout": "soon"}, {"command": "python3 train.py"}, {"platform": "cuda"}]
    assert validity(cli, good + bad) == [True] * len(good) + [False] * len(bad)


def test_whatever_the_schema_allows_the_parser_takes(cli):
    def settings(section):
        for name, schema in section["properties"].items():
            schema = schema["anyOf"][-1] if name == "metrics" else schema
            if "properties" in schema:
                yield from ({name: setting} for setting in settings(schema))
            else:
                samples = [None, -1, 0, 0.5, 3, 1e17, True, " ", "90s", ["a"], [{}], {"steps": 2}]
                yield from ({name: value} for value in samples + schema.get("enum", []))

    configs = list(settings(cli("generate", "schema").json))
    allowed = [config for config, ok in zip(configs, validity(cli, configs), strict=True) if ok]
    assert 100 < len(allowed) < len(configs) / 2
    for config in allowed:
        cli.write("tpu-run.json", json.dumps(config))
        # The file is checked before the flag.
        assert "--set takes KEY=VALUE" in cli("launch", "--set", "stop", code=2).err, config
