"""A secret reaches the job, and no file of ours."""

import json

import pytest
from test_resume import git

from harness import contents, read_json

SECRETS = {name: f'{name}-s3cr"et/é' for name in ("flag", "variable", "listed", "config", "param")}


def assert_clean(cli, result, secrets):
    written = b"".join(contents(cli.run_dir).values()).decode() + result.out + result.err
    for secret in secrets:
        assert secret[:-5] not in written


def test_no_secret_is_written_and_a_resume_asks_again(cli):
    git(cli, "init")
    git(cli, "remote", "add", "origin", "https://me:remote-password@example.invalid/x.git")
    config = {
        "env": {"WANDB_API_KEY": SECRETS["config"]},
        "secrets": ["DB"],
        "params": {"hub_token": SECRETS["param"]},
    }
    cli.write("tpu-run.json", json.dumps(config))
    cli.write(
        "train.py",
        f"""import json, os, sys, time
# {SECRETS["variable"]}
seen = [sys.argv[2], *map(os.environ.get, ("HF_TOKEN", "DB", "WANDB_API_KEY")), json.loads(os.environ["TPU_RUN_PARAMS"])["hub_token"]]
json.dump(seen, open(os.environ["TMPDIR"] + "/seen", "w"))
for byte in " ".join(seen).encode():
    os.write(2, bytes([byte]))
    time.sleep(0.001)
step = int(os.environ["TPU_RUN_RESUME_STEP"]) + 1
with open(os.environ["TPU_RUN_EVENTS"], "a") as events:
    print(json.dumps({{"event": "checkpoint", "step": step, "state": {{}}, "seen": seen}}), file=events)
    print("bad", *seen, file=events)
""",
    )
    command = (
        "--",
        "python3",
        "train.py",
        "--hf-token",
        SECRETS["flag"],
        "--max-tokens",
        "123456789",
    )
    env = {"HF_TOKEN": SECRETS["variable"], "DB": SECRETS["listed"]}
    result = cli.launch(*command, env=env)
    assert_clean(cli, result, [*SECRETS.values(), "remote-password"])
    assert (cli.run_dir / "stderr.log").read_text() == " ".join(["<masked>"] * 5)
    assert "123456789" in read_json(cli.run_dir / "config.json")["command"]
    assert (
        read_json(cli.run_dir / "environment.json")["git"]["remote"]
        == "https://example.invalid/x.git"
    )

    cli.refused("launch", "--resume", "--run-dir", "run", env=env, saying="give the command again")
    cli.refused(
        "launch", "--config", "run/config.json", *command, env=env, saying="export WANDB_API_KEY"
    )
    result = cli.resume("--config", "tpu-run.json", *command, env=env)
    assert read_json(cli.temp / "seen") == list(SECRETS.values())
    assert_clean(cli, result, SECRETS.values())


def test_secrets_inside_a_shell_line_or_a_url_are_masked(cli):
    line = "A_PASSWORD=first-secret echo --api-key 'second-secret' https://u:third-secret@example.invalid"
    result = cli.launch("--", "sh", "-c", line)
    assert_clean(cli, result, ["first-secret", "second-secret", "third-secret"])


@pytest.mark.parametrize(
    "arguments",
    [
        ["--set=params.password=123456789012", "--", "true"],
        ["--", "true", "--override=hf_token=123456789012"],
        ["--", "true", "https://example.invalid/?a=1&token=123456789012&b=2"],
        ["--", "true", '{"api_key": "123456789012"}'],
        ["--", "sh", "-c", "true --password 'pa$$ 123456789012'"],
    ],
)
def test_secrets_are_found_however_they_are_passed(cli, arguments):
    assert_clean(cli, cli.launch(*arguments), ["123456789012-----"])


def test_a_special_token_is_no_secret_and_a_masked_state_never_counts(cli):
    job = cli.job("""emit '{"event":"checkpoint","step":1,"state":{"eos":"'$2'"}}'""")
    assert cli.launch(*job, "--eos-token", "<|endoftext|>").json["checkpoint_step"] == 1
    assert cli.launch(*job, "--token", "hunter2hunter2", run="b").json["checkpoint_step"] is None
