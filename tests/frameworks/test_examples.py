"""Each example under configs/, with its real framework on the CPU."""

import shutil

import pytest

from harness import REPO, offline, read_json, require

HEAVY = pytest.mark.heavy
EXAMPLES = [
    pytest.param("flax", "base", "flax"),
    pytest.param("torch", "torch", "torch", marks=HEAVY),
    pytest.param("huggingface", "torch", "transformers", marks=HEAVY),
    pytest.param("torch-xla", "torch", "torch-xla", marks=HEAVY),
]


@pytest.mark.parametrize(("name", "environment", "package"), EXAMPLES)
def test_it_launches_resumes_and_passes_check(cli, name, environment, package):
    programs = REPO / ".tools" / environment / "bin"
    require(programs.exists(), f"the {environment} environment")
    shutil.copytree(REPO / "configs" / name, cli.folder, dirs_exist_ok=True)
    cli.env["PATH"] = f"{programs}:{cli.env['PATH']}"
    small = ["--set", "params.layers=1"] if name == "flax" else []

    summary = cli("launch", "--run-dir", "run", "--steps", 20, *small, prefix=offline()).json
    assert (summary["last_step"], summary["checkpoint_step"]) == (20, 20)
    assert summary["last_loss"] > 0
    assert package in read_json(cli.run_dir / "environment.json")["packages"]
    summary = cli.resume("--steps", 40, prefix=offline()).json
    assert (summary["updates"], summary["checkpoint_step"]) == (20, 40)

    cli("check", "--attach", "run", prefix=offline())
    cli("verify", "run", "--require", "source,completed,checkpoint,recovery")
