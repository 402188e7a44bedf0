"""One SSH host: the same command, and the same dossier."""

import json
import os
import shutil
import signal
import subprocess

import pytest
from remote_checks import PAUSING_JOB, assert_mirrored, files_of, starts, wait_for_text

from harness import contents, read_json, wait_for

AWKWARD = ["two words", "it's", '"quoted"', "$(touch pwned)", "`id`", "line\nbreak", "", "*", "é\\"]
SECRET = "hunter2-correct-horse"


def test_a_bare_host_gives_the_same_state_as_the_laptop(cli, host, ssh):
    summary = cli.launch(*ssh).json
    assert (summary["status"], summary["last_step"]) == ("completed", 8)
    assert_mirrored(cli, host)
    cli.launch(run="here")
    assert (cli.run_dir / "checkpoint.json").read_bytes() == (
        cli.folder / "here/checkpoint.json"
    ).read_bytes()
    wait_for(host.is_idle, "an idle host")


def test_a_failed_job_comes_home_with_its_reason(cli, host, ssh):
    result = cli.launch(*ssh, *cli.job("echo out; echo it broke >&2; exit 3"), code=1)
    assert "out\n" in result.err and "exited with code 3: it broke" in result.err
    assert_mirrored(cli, host)


@pytest.mark.parametrize("jump", [False, True])
def test_arguments_and_paths_arrive_as_typed(cli, bed, host, ssh, jump):
    if jump:
        bastion = bed.add_host()
        ssh = [*ssh, "--ssh-option", f"ProxyJump={bastion.name}"]
    (host.home / ".bashrc").write_text("echo Welcome; printf 'no newline'")
    names = [name for name in AWKWARD if name]
    for name in names:
        cli.write(f"{name}/{name}.py", name)
    job = cli.job(
        'for word; do printf "%s\\0" "$word"; done; cat ./*/*.py >&2; echo $SSH_CLIENT >~/from'
    )
    run = "my 'run' $(id)\n"
    cli.launch(*ssh, "--set", 'source=["."]', *job, *AWKWARD, run=run)
    assert (cli.folder / run / "stdout.log").read_text().split("\0")[:-1] == AWKWARD
    assert sorted((cli.folder / run / "stderr.log").read_text()) == sorted("".join(names))
    assert not list(host.home.rglob("pwned"))
    assert (host.home / "from").read_text().split()[0].endswith(".11" if jump else ".1")
    assert_mirrored(cli, host, run)


def test_odd_outputs_verify(cli, host, ssh):
    job = cli.job(
        'cd "$TPU_RUN_OUTPUT_DIR"; ln -s . loop; mkfifo pipe; : > empty; mkdir hollow\n'
        "echo a > 'two $(id).txt'; echo b > 'line\nbreak'; echo c > 'back\\slash'\n"
        "echo d > \"$(printf 'not\\377utf8')\"; echo e > tool; chmod +x tool; touch -d @0 tool"
    )
    cli.launch(*ssh, *job)
    assert_mirrored(cli, host)
    assert (cli.run_dir / "outputs/hollow").is_dir()
    subprocess.run(["sha256sum", "--quiet", "-c", "SHA256SUMS"], cwd=cli.run_dir, check=True)


def test_a_mirror_holds_a_whole_checkpoint_while_the_job_prunes_its_own(cli, host, ssh):
    job = cli.job(
        'cd "$TPU_RUN_CHECKPOINT_DIR"; step=$TPU_RUN_RESUME_STEP; [ $step = 0 ] || exit 0\n'
        "while :; do step=$((step + 1)); head -c 3000000 /dev/urandom > draft; mv draft w$step\n"
        'saved $step w$step; until grep -qs "w$step\\"" ../checkpoint.json; do sleep .01; done; done'
    )
    launcher = cli.start_launch(*ssh, "--set", "checkpoints.keep=2", *job)
    wait_for(
        lambda: (
            cli.run_dir.joinpath("run.json").exists()
            and (cli.status()["checkpoint_step"] or 0) > 10
        )
    )
    host.stop_sshd()
    host.kill("tpu-run")
    launcher.kill()
    launcher.wait()
    step = cli("stop", "run", "--host-is-gone", "--json").json["checkpoint_step"]
    assert f"resuming from step {step}" in cli.resume(code=None).err


def test_a_mirror_keeps_a_save_that_the_job_deletes_before_its_next(cli, host, ssh):
    job = cli.job(
        'cd "$TPU_RUN_CHECKPOINT_DIR"; [ $TPU_RUN_RESUME_STEP = 0 ] || exec cat w1\n'
        "echo one > w1; saved 1 w1; await -e ~/go; rm w1\n"
        "for n in 1 2; do touch ../outputs/$n; await -e ~/seen-$n; done; sleep 1000"
    )
    launcher = cli.start_launch(*ssh, *job)
    wait_for((cli.run_dir / "checkpoint.json").exists)
    (host.home / "go").touch()
    # The second file shows that the pass which brought the first is over.
    for number in "12":
        wait_for((cli.run_dir / "outputs" / number).exists)
        (host.home / f"seen-{number}").touch()
    launcher.kill()
    launcher.wait()
    host.stop_sshd()
    assert cli("stop", "run", "--host-is-gone", "--json").json["checkpoint_step"] == 1
    assert "one" in cli.resume("--here").err


def test_what_a_job_writes_in_its_working_folder_comes_home(cli, host, ssh):
    cli.write("data/sent", "input")
    job = cli.job(
        "mkdir -p out .cache; echo $TPU_RUN_ID > out/model.pt; echo x > .cache/x; truncate -s 11G huge"
    )
    flags = ("--set", "inputs=data", "--set", 'setup=["echo tool > tool; sleep .1"]')
    for run in ("first", "run"):
        result = cli.launch(*ssh, *flags, *job, run=run)
        home = cli.folder / run / "outputs"
        assert files_of(home / "working-folder") == {
            "out/model.pt": (
                f"{read_json(cli.folder / run / 'run.json')['run_id']}\n".encode(),
                False,
            )
        }
        assert (home / "left-on-host.txt").read_text().endswith("/huge\n")
        assert "outputs/working-folder" in result.err and "left-on-host.txt" in result.err
    assert cli.claims()["integrity"] == "proven"


def test_a_data_set_does_not_crowd_out_a_result(cli, ssh):
    job = cli.job(
        "head -c 1000000 /dev/zero > model; mkdir set; cd set; seq 10000 | xargs touch; sleep .02; cat *"
    )
    cli.launch(*ssh, *job)
    assert (cli.run_dir / "outputs/working-folder/model").stat().st_size == 1_000_000
    (left,) = (cli.run_dir / "outputs/left-on-host.txt").read_text().splitlines()
    assert "/set/" in left


def test_a_source_file_that_the_job_overwrites_comes_home_too(cli, ssh):
    cli.write("model.pt", "from a trial")
    cli.launch(*ssh, "--set", "source=.", *cli.job("sleep .05; echo trained > model.pt"))
    assert files_of(cli.run_dir / "outputs/working-folder") == {"model.pt": (b"trained\n", False)}
    assert (cli.folder / "model.pt").read_text() == "from a trial"


def test_an_input_stays_on_the_host_until_it_is_sent_without_a_file(cli, host, ssh):
    for name in ("data/a", "data/b", "elsewhere/c"):
        cli.write(name, name)
    (cli.folder / "data/linked").symlink_to("../elsewhere")
    (host.home / "own").write_text("the host's")

    def seen(run, inputs='["data", "~/own"]'):
        cli.launch(*ssh, "--set", f"inputs={inputs}", "--", "find", "data", "-type", "f", run=run)
        return sorted(cli("logs", run).out.split())

    assert seen("all") == ["data/a", "data/b", "data/linked/c"]
    (cli.folder / "data/b").unlink()
    assert seen("fewer") == seen("not-listed", "[]") == ["data/a", "data/linked/c"]
    shutil.rmtree(cli.folder / "data")
    assert seen("only-there") == ["data/a", "data/linked/c"]


def test_a_host_that_was_given_up_and_comes_back_does_not_run_the_job_twice(cli, host, ssh):
    cli.launch(*ssh, "--detach", *cli.job(PAUSING_JOB))
    wait_for(lambda: cli.status()["checkpoint_step"] == 2)
    host.stop_sshd()
    assert cli("stop", "run", "--host-is-gone", "--json").json["status"] == "crashed"
    host.start_sshd()
    assert "is still going on there" in cli.resume(*ssh, code=2).err
    assert starts(host) == 1


def test_a_file_rewritten_under_the_same_size_and_time_is_fetched_again(cli, host, ssh):
    write = 'echo $1 > ~/draft; touch -d @1000 ~/draft; cp -p ~/draft "$TPU_RUN_OUTPUT_DIR/x"'
    job = cli.job(f"write() {{ {write}; }}; write old; await -e ~/go; write new")
    launcher = cli.start_launch(*ssh, *job)
    output = cli.run_dir / "outputs/x"
    wait_for(lambda: output.exists() and output.stat().st_mtime == 1000)
    (host.home / "go").touch()
    cli.finish(launcher)
    assert output.read_text() == "new\n"


def test_no_secret_is_in_arguments_or_files(cli, bed, host, ssh):
    cli.write(
        "tpu-run.json",
        json.dumps(
            {
                "secrets": ["MY_KEY"],
                "setup": ["echo setup $MY_KEY"],
                "env": {"URL": f"x/{SECRET}2/y"},
            }
        ),
    )
    job = cli.job('echo "$MY_KEY $URL ${#MY_KEY} [$OTHER_TOKEN]"; touch ~/paused; await -e ~/go')
    env = {"MY_KEY": SECRET, "IN_URL_TOKEN": SECRET + "2", "OTHER_TOKEN": "never-leaves-the-laptop"}
    launcher = cli.start_launch(*ssh, *job, env=env)
    wait_for((host.home / "paused").exists)
    assert SECRET not in subprocess.check_output(["ps", "-eww", "-o", "args"], text=True)
    (host.home / "go").touch()
    shown = cli.finish(launcher).err
    assert SECRET not in shown
    assert (cli.run_dir / "stdout.log").read_text() == f"<masked> x/<masked>/y {len(SECRET)} []\n"
    assert "setup <masked>" in (cli.run_dir / "setup.log").read_text()
    everything = files_of(bed.folder.parent)
    holders = {path for path, (data, _) in everything.items() if SECRET.encode() in data}
    assert holders == {"work/tpu-run.json"}


def test_source_that_masking_would_change_is_refused(cli, host, ssh):
    job = cli.job(f"login {SECRET}")
    launch = ("launch", "--platform", "cpu", *ssh, *job)
    cli.refused(*launch, env={"HF_TOKEN": SECRET}, saying="job.sh holds a secret")
    assert not (host.home / ".tpu-run/runs").exists()


def test_on_a_resume_only_the_config_may_hold_a_secret(cli, ssh):
    cli.write("mine.json", f'{{"env": {{"HF_TOKEN": "{SECRET}"}}, "source": ["*.sh", "*.json"]}}')
    cli.write("tuning.json", "{}")
    job = cli.job("save $((TPU_RUN_RESUME_STEP + 1))")
    env = {"HF_TOKEN": SECRET}
    cli.launch(*ssh, "--config", "mine.json", *job)
    cli.resume("--allow-change", "source", env=env)
    cli.write("tuning.json", f'{{"login": "{SECRET}"}}')
    resume = ("launch", "--resume", "--run-dir", "run", "--allow-change", "source")
    cli.refused(*resume, env=env, saying="tuning.json holds a secret")


def test_only_what_the_host_lacks_is_sent(cli, host, ssh):
    for name in ("a.py", "b.py", "pkg/c.py", "data/big.bin"):
        cli.write(name, name + "\n")
    arguments = [
        *ssh,
        "--set",
        'source=["**/*.py","*.sh"]',
        "--set",
        "inputs=data",
        *cli.job("cat *.py data/*; ls pkg"),
    ]
    assert "sent 5 file(s)" in cli.launch(*arguments, run="first").err
    assert "sent" not in cli.launch(*arguments, run="second").err
    cli.write("a.py", "A.PY\n")
    (cli.folder / "pkg/c.py").unlink()
    next(host.home.glob(".tpu-run/work/*/1/b.py")).write_text("edit\n")
    assert "sent 2 file(s)" in cli.launch(*arguments).err
    assert (cli.run_dir / "stdout.log").read_text() == "A.PY\nb.py\ndata/big.bin\n"


def test_a_second_run_does_not_change_the_code_of_one_that_is_running(cli, host, ssh):
    cli.write("value.py", "first")
    flags = [*ssh, "--set", 'source=["."]', "--"]
    launcher = cli.start_launch(
        *flags, "sh", "-c", "touch ~/paused; until [ -e ~/go ]; do sleep .01; done; cat value.py"
    )
    wait_for((host.home / "paused").exists)
    cli.write("value.py", "second")
    assert "second" in cli.launch(*flags, "cat", "value.py", run="other").err
    (host.home / "go").touch()
    cli.finish(launcher)
    assert (cli.run_dir / "stdout.log").read_text() == "first"


def test_a_checkpoint_goes_to_a_host_and_back(cli, host, ssh):
    cli.launch("--steps", 16, run="whole")
    cli.launch("--steps", 4)
    cli.resume("--steps", 8, *ssh)
    assert "at host0" in cli.resume("--steps", 12).err
    assert_mirrored(cli, host)
    host.stop_sshd()
    cli.resume("--steps", 16, "--here")
    assert cli("compare", "run", "whole", "--json").json["equal"]
    assert cli.claims()["integrity"] == "proven"
    assert read_json(cli.run_dir / "run.json")["attempt"] == 4


def test_a_checkpoint_in_files_moves_between_hosts(cli, bed, pair):
    job = cli.job(
        '[ -z "$TPU_RUN_RESUME_FROM" ] || cat "$TPU_RUN_RESUME_FROM/w"; cd "$TPU_RUN_CHECKPOINT_DIR"\n'
        "mkdir s$TPU_RUN_STEPS; hostname > s$TPU_RUN_STEPS/w; saved $TPU_RUN_STEPS s$TPU_RUN_STEPS"
    )
    cli.launch(*bed.flags(pair[0]), "--steps", 1, *job)
    cli.resume(*bed.flags(pair[1]), "--steps", 2)
    assert (cli.run_dir / "stdout.log").read_text() == "host0\n"
    assert_mirrored(cli, pair[1])


def test_a_host_refuses_to_resume_changed_inputs(cli, ssh):
    cli.write("data.bin", "one")
    cli.launch(*ssh, "--steps", 2, "--set", "inputs=data.bin")
    cli.write("data.bin", "two")
    cli.refused(
        "launch", "--resume", "--run-dir", "run", "--steps", 4, saying="host0: the job has changed"
    )
    cli.resume("--steps", 4, "--allow-change", "inputs")


def test_a_host_retries_by_itself(cli, host, ssh):
    job = cli.job(
        "echo from $TPU_RUN_RESUME_STEP; [ $TPU_RUN_RESUME_STEP = 1 ] || { save 1; exit 1; }"
    )
    assert "from 1" in cli.launch(*ssh, "--set", "retries=1", *job).err
    assert_mirrored(cli, host)


def test_the_mirror_grows_and_the_laptop_can_stop_the_run(cli, host, ssh):
    cli.launch(*ssh, "--detach", "--steps", 4, *cli.job(PAUSING_JOB))
    wait_for(lambda: cli.status()["checkpoint_step"] == 2)
    assert cli.status()["status"] == "running"
    assert cli.claims(code=1)["integrity"] == "pending"
    follower = cli.start("logs", "-f", "run")
    cli("launch", "--resume", "--run-dir", "run", code=2)
    assert cli("stop", "run", "--json").json["status"] == "stopped"
    assert cli.finish(follower).out == "step 1\nstep 2\n"
    assert_mirrored(cli, host)
    assert cli.resume().json["last_step"] == 4


@pytest.mark.parametrize(
    ("sent", "status"), [(signal.SIGINT, "stopped"), (signal.SIGHUP, "running")]
)
def test_ctrl_c_stops_the_job_and_a_closed_terminal_does_not(cli, ssh, sent, status):
    launcher = cli.start_launch(*ssh, *cli.job(PAUSING_JOB))
    wait_for_text(cli.run_dir / "stdout.log", "step 2")
    os.killpg(launcher.pid, sent)
    cli.finish(launcher, 128 + sent)
    assert cli.status()["status"] == status


def test_an_unreachable_run_is_unknown_and_cannot_resume_until_given_up(cli, host, ssh):
    launcher = cli.start_launch(*ssh, "--steps", 4, *cli.job(PAUSING_JOB))
    wait_for_text(cli.run_dir / "checkpoint.json", '"step":2')
    host.stop_sshd()
    wait_for(lambda: cli.status()["status"] == "unknown")
    launcher.kill()
    launcher.wait()
    assert "host0" in cli.status()["reason"]
    cli.refused("launch", "--resume", "--here", "--run-dir", "run", saying="may still be running")
    assert "host0" in cli("stop", "run", code=1).err
    assert cli("logs", "run").out == "step 1\nstep 2\n"
    assert cli("stop", "run", "--host-is-gone", "--json").json["status"] == "crashed"
    assert cli.resume().json["last_step"] == 4
    assert cli.claims()["integrity"] == "proven"


def test_a_launcher_killed_on_the_host_is_a_crash_that_resumes(cli, host, ssh):
    launcher = cli.start_launch(*ssh, "--steps", 4, *cli.job(PAUSING_JOB))
    wait_for_text(cli.run_dir / "checkpoint.json", '"step":2')
    host.kill("tpu-run")
    host.kill("job.sh")
    assert cli.finish(launcher, 1).json["status"] == "crashed"
    assert_mirrored(cli, host)
    assert cli.resume().json["last_step"] == 4


def test_a_host_that_lost_the_run_does_not_start_it_again(cli, host, ssh):
    launcher = cli.start_launch(*ssh, *cli.job(PAUSING_JOB))
    wait_for_text(cli.run_dir / "checkpoint.json", '"step":2')
    host.stop_sshd()
    host.kill("tpu-run")
    shutil.rmtree(host.home / ".tpu-run")
    host.start_sshd()
    summary = cli.finish(launcher, 1).json
    assert (summary["status"], summary["checkpoint_step"], starts(host)) == ("crashed", 2, 1)


def test_a_strangers_dossier_makes_no_connection(cli, host, ssh):
    launcher = cli.start_launch(*ssh, *cli.job(PAUSING_JOB))
    wait_for_text(cli.run_dir / "stdout.log", "step 2")
    launcher.kill()
    launcher.wait()
    before = contents(cli.run_dir), (host.folder / "sshd.log").read_text().count("Accepted")
    standing = cli("status", "run", "--json", env={"HOME": str(cli.temp)}).json
    assert standing["status"] == "unknown" and "another user" in standing["reason"]
    assert (
        contents(cli.run_dir),
        (host.folder / "sshd.log").read_text().count("Accepted"),
    ) == before


def test_check_rehearses_on_the_host(cli, host, ssh):
    report = cli("check", *ssh, "--json", "--run-dir", "run").json
    assert report["passed"] and {"kill-after-save", "term"} <= {
        s["name"] for s in report["scenarios"]
    }
    assert (host.folder / "sshd.log").read_text().count("Accepted") > 6
    assert cli.claims()["recovery"] == "proven"
    assert not list(host.home.glob(".tpu-run/runs/*/*/dossier"))
