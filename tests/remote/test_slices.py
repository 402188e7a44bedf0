"""Slices of small shell jobs, over SSH and with --hosts: one start, one failure, one step."""

import shutil
import signal

import pytest
from remote_checks import PAUSING_JOB, assert_mirrored, starts, wait_for_text

from harness import BINARY, read_json, wait_for

ON_FIRST = "[ $TPU_RUN_HOST_INDEX = 0 ]"


@pytest.fixture(params=["ssh", "hosts"])
def two(request, bed):
    """The flags for a slice of two."""
    return bed.flags(bed.add_host(), bed.add_host()) if request.param == "ssh" else ["--hosts", 2]


def host_run(cli, index):
    return read_json(cli.run_dir / f"hosts/{index}/run.json")


def test_each_host_knows_its_place_and_is_labelled(cli, two):
    job = cli.job(
        'echo "$TPU_RUN_HOST_INDEX/$TPU_RUN_HOST_COUNT $TPU_RUN_COORDINATOR"; printf unended >&2'
    )
    result = cli.launch(*two, *job)
    lines = sorted(
        line.split() for line in cli("logs", "run", "--json").json["stdout"].splitlines()
    )
    assert [line[:2] for line in lines] == [["[0]", "0/2"], ["[1]", "1/2"]]
    assert lines[0][2] == lines[1][2]
    assert "[1] 1/2" in result.err and "[1] unended" in result.err
    claims = cli.claims()
    assert (claims["integrity"], claims["source"], claims["distributed"]) == (
        "proven",
        "proven",
        "pending",
    )
    (cli.run_dir / "hosts/1/stdout.log").write_text("edited")
    assert cli.claims(code=1)["integrity"] == "failed"


def test_the_first_to_fail_is_the_cause_and_ends_the_rest(cli, two):
    up = cli.temp / "up"
    job = cli.job(
        f"if {ON_FIRST}; then trap '' TERM; touch {up}; sleep 1000; fi; await -e {up}; echo bad batch >&2; exit 4"
    )
    reason = cli.launch(*two, "--set", "grace=1h", *job, code=1).json["reason"]
    assert reason.startswith("host 1") and "code 4: bad batch" in reason
    assert host_run(cli, 0)["cause"] == "slice_failed"


def test_a_checkpoint_counts_once_every_host_has_it(cli, two):
    ahead = cli.temp / "ahead"
    job = cli.job(
        'if [ $TPU_RUN_RESUME_STEP != 0 ]; then grep -o \'"w":[0-9]*\' "$TPU_RUN_RESUME_FROM"; save 3; exit; fi\n'
        f"save 1; if {ON_FIRST}; then save 2; await -e $TPU_RUN_CHECKPOINT_DIR/step-00000001.json; touch {ahead}; sleep 1000; fi\n"
        f"await -e {ahead}; exit 1"
    )
    assert cli.launch(*two, "--steps", 3, *job, code=1).json["checkpoint_step"] == 1
    assert host_run(cli, 0)["checkpoint_step"] == 2
    assert cli.resume().json["checkpoint_step"] == 3
    assert sorted(cli("logs", "run").out.splitlines()) == ['[0] "w":1', '[1] "w":1']
    assert cli.claims()["checkpoint"] == "proven"


def test_a_slice_that_saved_nothing_is_retried_from_the_start(cli, two):
    failed = cli.temp / "failed"
    job = cli.job(f"{ON_FIRST} || [ -e {failed} ] || {{ touch {failed}; exit 1; }}")
    assert cli.launch(*two, "--set", "retries=1", *job).json["total"]["attempts"] == 2
    assert cli.claims()["integrity"] == "proven"


def test_hosts_that_share_a_folder_resume_from_the_first_ones_save(cli, two):
    job = cli.job(
        '[ -z "$TPU_RUN_RESUME_FROM" ] || cat "$TPU_RUN_RESUME_FROM"/*\n'
        'cd "$TPU_RUN_CHECKPOINT_DIR"\n'
        "s=s$TPU_RUN_STEPS; mkdir -p $s; echo part $TPU_RUN_HOST_INDEX > $s/$TPU_RUN_HOST_INDEX\n"
        "await -s $s/0 -a -s $s/1; saved $TPU_RUN_STEPS $s"
    )
    cli.launch(*two, "--set", f"checkpoints.dir={cli.temp}/shared/{{run_id}}", "--steps", 1, *job)
    cli.resume("--steps", 2)
    assert sorted(cli("logs", "run").out.splitlines()) == [
        f"[{h}] part {p}" for h in "01" for p in "01"
    ]
    assert cli.claims()["checkpoint"] == "proven"


def test_in_a_shared_folder_a_step_waits_for_every_host_that_saves(cli, bed):
    job = cli.job(
        'cd "$TPU_RUN_CHECKPOINT_DIR"; mkdir -p s1; echo part > s1/$TPU_RUN_HOST_INDEX\n'
        f"await -s s1/0 -a -s s1/1; saved 1 s1; if {ON_FIRST}; then mkdir s2; echo part > s2/0; saved 2 s2; sleep 1000; fi\n"
        "until grep -qs '\"step\":2' ../checkpoint.json; do sleep .01; done; exit 1"
    )
    flags = ("--hosts", 2, "--set", f"checkpoints.dir={cli.temp}/shared")
    assert cli.launch(*flags, *job, code=1).json["checkpoint_step"] == 1


def test_stop_and_resume_reach_every_host(cli, two):
    cli.launch(*two, "--detach", "--steps", 4, *cli.job(PAUSING_JOB))
    wait_for(lambda: cli.status()["checkpoint_step"] == 2)
    standing = cli("stop", "run", "--json").json
    assert (standing["status"], standing["checkpoint_step"]) == ("stopped", 2)
    cli.refused("launch", "--resume", "--run-dir", "run", "--hosts", 3, saying="ran on 2 host(s)")
    cli.refused("launch", "--resume", "--run-dir", "run", "--here", saying="ran on 2 host(s)")
    assert cli.resume().json["last_step"] == 4
    assert cli.claims()["completed"] == "proven"


def test_no_host_starts_unless_all_can(cli, bed, pair):
    job = cli.job(PAUSING_JOB)
    setup = 'setup=["test $(hostname) = host0"]'
    result = cli.launch(*bed.flags(*pair), "--set", setup, *job, code=1, run="failed-setup")
    assert "host 1 (host1): setup failed" in result.err
    pair[1].stop_sshd()
    cli.refused(
        "launch",
        "--platform",
        "cpu",
        *bed.flags(*pair),
        *job,
        saying="host 1 (host1): it cannot be reached",
    )
    for host in pair:
        wait_for(host.is_idle)
        assert starts(host) == 0


def test_a_slice_whose_laptop_died_before_the_start_never_starts(cli, bed, pair):
    setup = "touch ~/paused; test $(hostname) = host0 || sleep 1000"
    arguments = (*bed.flags(*pair), *cli.job(PAUSING_JOB))
    launcher = cli.start_launch("--set", f'setup=["{setup}"]', *arguments)
    wait_for(lambda: all((host.home / "paused").exists() for host in pair))
    launcher.kill()
    launcher.wait()
    assert cli.status()["status"] == "stopped"
    for host in pair:
        wait_for(host.is_idle)
        (host.home / "go").touch()
    cli.launch(*arguments)
    assert [starts(host) for host in pair] == [1, 1]


def test_a_slice_goes_on_without_the_laptop(cli, bed, pair):
    launcher = cli.start_launch(*bed.flags(*pair), *cli.job(PAUSING_JOB))
    for index in range(2):
        wait_for_text(cli.run_dir / "stdout.log", f"[{index}] step 2")
    launcher.kill()
    launcher.wait()
    assert cli.status()["status"] == "running"
    for host in pair:
        (host.home / "go").touch()
    lines = cli("logs", "-f", "run").out.splitlines()
    assert sorted(lines) == [f"[{index}] step {step}" for index in range(2) for step in range(1, 5)]
    assert (cli.status()["status"], cli.claims()["checkpoint"]) == ("completed", "proven")
    for index, host in enumerate(pair):
        assert starts(host) == 1
        assert_mirrored(cli, host, f"run/hosts/{index}")


@pytest.mark.parametrize("victim", ["job.sh", "__serve"])
def test_hosts_fail_together_without_the_laptop(cli, bed, victim):
    hosts = [bed.add_host() for _ in range(3)]
    launcher = cli.start_launch(*bed.flags(*hosts), *cli.job(PAUSING_JOB))
    for index in range(3):
        wait_for_text(cli.run_dir / "stdout.log", f"[{index}] step 2")
    launcher.kill()
    launcher.wait()
    hosts[2].kill(victim)
    wait_for(lambda: all(host.is_idle() for host in hosts), "the end of the slice")
    assert cli.status()["reason"].startswith("host 2 (host2): ")


def test_a_host_that_is_stopped_lets_the_others_save_without_the_laptop(cli, bed):
    hosts = [bed.add_host() for _ in range(3)]
    job = cli.job("trap 'save 1; exit' TERM; echo up; while :; do sleep .01; done")
    launcher = cli.start_launch(*bed.flags(*hosts), *job)
    for index in range(3):
        wait_for_text(cli.run_dir / "stdout.log", f"[{index}] up")
    launcher.kill()
    launcher.wait()
    hosts[2].shell(f"{BINARY} stop {hosts[2].dossier()}")
    wait_for(lambda: all(host.is_idle() for host in hosts), "the end of the slice")
    assert (cli.status()["status"], cli.status()["checkpoint_step"]) == ("stopped", 1)


def test_a_host_that_vanishes_ends_the_slice_and_its_last_common_step_is_kept(cli, bed, pair):
    job = cli.job(
        '[ $TPU_RUN_RESUME_STEP = 0 ] || exec grep -o \'"w":[0-9]*\' "$TPU_RUN_RESUME_FROM"\n'
        "save 1; await -e ~/go; for step in 2 3 4; do save $step\n"
        'until grep -qs "\\"step\\":$step" $TPU_RUN_CHECKPOINT_DIR/../checkpoint.json; do sleep .01; done; done; sleep 1000'
    )
    launcher = cli.start_launch(*bed.flags(*pair), *job)
    wait_for_text(cli.run_dir / "checkpoint.json", '"step":1')
    pair[1].shell("ip link set eth0 down")
    (pair[0].home / "go").touch()
    assert "--host-is-gone" in cli.finish(launcher, 1).err
    wait_for(lambda: not any(host.processes("job.sh") for host in pair), "the end of both jobs")
    assert host_run(cli, 0)["checkpoint_step"] == 4
    assert cli("stop", "run", "--host-is-gone", "--json").json["checkpoint_step"] == 1
    cli.resume(*bed.flags(pair[0], bed.add_host()))
    assert sorted(cli("logs", "run").out.splitlines()) == ['[0] "w":1', '[1] "w":1']


def is_ready(host):
    return any('"stage":2' in s.read_text() for s in host.home.glob(".tpu-run/runs/*/*/state.json"))


def start_with_the_first_in_setup(cli, bed, pair):
    """Returns once the second is ready. The file set-up in the first one's home lets it go on."""
    setup = 'setup=["test $(hostname) = host1 || until test -e ~/set-up; do sleep .01; done"]'
    launcher = cli.start_launch(*bed.flags(*pair), "--set", setup, *cli.job(PAUSING_JOB))
    wait_for(lambda: is_ready(pair[1]))
    return launcher


def start_only_the_first(cli, bed, pair, choose):
    """Suspends one of the second's processes by its id: `min` is the server, `max` the runner."""
    launcher = start_with_the_first_in_setup(cli, bed, pair)
    suspended = choose(pair[1].processes("bin/tpu-run"), key=int)
    pair[1].shell(f"kill -STOP {suspended}")
    (pair[0].home / "set-up").touch()
    wait_for_text(cli.run_dir / "hosts/0/checkpoint.json", '"step":2')
    return launcher, suspended


def test_a_stop_that_overtakes_one_hosts_start_is_no_failure(cli, bed, pair):
    launcher, runner = start_only_the_first(cli, bed, pair, max)
    launcher.send_signal(signal.SIGINT)
    (orders,) = pair[1].home.glob(".tpu-run/runs/*/*/orders.json")
    wait_for_text(orders, '"stop":true')
    wait_for(lambda: host_run(cli, 0)["status"] == "stopped")
    pair[1].shell(f"kill -CONT {runner}")
    result = cli.finish(launcher, 130)
    assert (result.json["status"], result.json["reason"]) == ("stopped", "stopped by SIGINT")
    assert starts(pair[1]) == 0 and "the same steps" not in result.err


def test_a_start_that_the_laptops_death_cut_in_two_is_a_failure(cli, bed, pair):
    launcher, server = start_only_the_first(cli, bed, pair, min)
    launcher.kill()
    launcher.wait()
    pair[1].shell(f"kill -KILL {server}")
    cli("logs", "-f", "run")
    assert cli.status()["status"] == "failed" and starts(pair[1]) == 0


def test_a_host_that_was_ready_and_is_lost_holds_up_the_start(cli, bed, pair):
    launcher = start_with_the_first_in_setup(cli, bed, pair)
    pair[1].stop_sshd()
    wait_for_text(cli.run_dir / ".away", "cannot be reached")
    (pair[0].home / "set-up").touch()
    wait_for(lambda: is_ready(pair[0]))
    assert cli.status()["status"] == "unknown" and starts(pair[0]) == 0
    pair[1].start_sshd()
    for host in pair:
        (host.home / "go").touch()
    cli.finish(launcher)
    assert [starts(host) for host in pair] == [1, 1]


def test_hosts_behind_tunnels_do_not_take_a_loopback_address_for_each_other(cli, bed, pair):
    flags = ["--ssh-config", bed.config, "--ssh", "inner", "--ssh", "host1"]
    with bed.config.open("a") as config:
        config.write(
            f"Host inner\n  HostName 127.0.0.1\n  HostKeyAlias {pair[0].address}\n  ProxyJump host0\n"
        )
    cli.launch(*flags, *cli.job("echo $MASTER_ADDR"))
    assert {line[4:] for line in cli("logs", "run").out.splitlines()} == {pair[0].address}


def test_a_host_that_finishes_first_does_not_end_the_others(cli, bed):
    hosts = [bed.add_host() for _ in range(3)]
    launcher = cli.start_launch(*bed.flags(*hosts), *cli.job(PAUSING_JOB))
    for host in (hosts[1], hosts[0], hosts[2]):
        wait_for((host.home / "paused").exists)
        (host.home / "go").touch()
        wait_for(host.is_idle)
    assert cli.finish(launcher).json["status"] == "completed"


def test_a_rehearsed_slice_dies_with_its_launcher_and_resumes(cli, bed):
    launcher = cli.start_launch("--hosts", 2, "--steps", 4, *cli.job(PAUSING_JOB))
    for index in range(2):
        wait_for_text(cli.run_dir / f"hosts/{index}/checkpoint.json", '"step":2')
    launcher.send_signal(signal.SIGKILL)
    launcher.wait()
    wait_for(lambda: all(cli.status(f"run/hosts/{index}")["status"] == "crashed" for index in "01"))
    assert cli.status()["status"] == "crashed"
    assert cli.resume().json["last_step"] == 4
    assert cli.claims()["integrity"] == "proven"


def test_a_slice_is_not_held_to_the_shells_limit_on_open_files(cli):
    launched = cli.launch("--hosts", 16, *cli.job("save 1"), prefix=["prlimit", "--nofile=64:"])
    assert launched.json["checkpoint_step"] == 1


def test_check_and_compare_look_at_every_host(cli, bed):
    job = cli.job(
        'step=$TPU_RUN_RESUME_STEP; w=$step; [ "$1" != forgetful ] || [ $TPU_RUN_HOST_INDEX = 0 ] || w=0\n'
        "while [ $step -lt $TPU_RUN_STEPS ]; do step=$((step + 1)); w=$((w + 1)); progress $step\n"
        '  [ $((step % 2)) = 1 ] || emit "{\\"event\\":\\"checkpoint\\",\\"step\\":$step,\\"state\\":{\\"w\\":$w}}"\ndone'
    )
    flags = ("--hosts", 2, "--steps", 12)
    assert cli("check", *flags, "--json", *job).json["passed"]
    report = cli("check", *flags, "--json", *job, "forgetful", code=1).json
    assert (report["reason"], report["differing"]) == ("state_differs", ["w"])
    cli.launch(*flags, *job, "forgetful", run="whole")
    cli.launch("--hosts", 2, "--steps", 6, *job, "forgetful")
    cli.resume("--steps", 12)
    assert cli("compare", "run", "whole", "--json", code=1).json["message"].startswith("host 1")


def test_a_resume_says_when_the_hosts_have_no_step_in_common(cli):
    cli.launch("--hosts", 2, *cli.job("save $((TPU_RUN_HOST_INDEX + 1))"), code=None)
    cli.refused("launch", "--resume", "--run-dir", "run", saying="no saved step in common")


# Waits for each commit, so that none is skipped.
SAVES_UP_TO = """save_to() { while [ $step -lt $1 ]; do step=$((step + 1))
  if [ $KIND = inline ]; then save $step
  else echo $step > $TPU_RUN_CHECKPOINT_DIR/step-$step; saved $step step-$step; fi
  until grep -qs "\\"step\\":$step[,}]" $TPU_RUN_CHECKPOINT_DIR/../checkpoint.json; do sleep .01; done
done; }
step=$TPU_RUN_RESUME_STEP
"""


@pytest.mark.parametrize("kind", ["inline", "files"])
@pytest.mark.parametrize("slow", [0, 1])
def test_a_host_that_runs_ahead_does_not_prune_the_common_step(cli, two, kind, slow):
    flags = ("--set", "checkpoints.keep=2", "--set", f"env.KIND={kind}")
    job = cli.job(
        f"""{SAVES_UP_TO}ahead={cli.temp}/ahead-$step
        if [ $TPU_RUN_HOST_INDEX != {slow} ]; then save_to 12; touch $ahead; sleep 1000; fi
        await -e $ahead; save_to 2; exit 1"""
    )
    assert cli.launch(*two, *flags, *job, code=1).json["checkpoint_step"] == 2
    assert len(list((cli.run_dir / f"hosts/{1 - slow}/checkpoints").iterdir())) <= 4
    assert cli.resume(code=1).json["checkpoint_step"] == 2
    aside = cli.run_dir / f"hosts/{1 - slow}/set-aside/attempt-0001"
    assert {path.name for path in aside.rglob("*") if path.is_file()} <= {
        "checkpoint.json",
        "step-12",
    }
    assert cli.claims(code=None)["checkpoint"] == "proven"


def test_hosts_in_step_prune_as_they_go(cli, two):
    job = cli.job(
        f"""{SAVES_UP_TO}for next in $(seq 20); do
          save_to $next; touch {cli.temp}/$next-$TPU_RUN_HOST_INDEX
          await -e {cli.temp}/$next-0 -a -e {cli.temp}/$next-1
        done"""
    )
    cli.launch(*two, "--set", "checkpoints.keep=2", "--set", "env.KIND=files", *job)
    for index in range(2):
        kept = {path.name for path in (cli.run_dir / f"hosts/{index}/checkpoints").iterdir()}
        assert {"step-19", "step-20"} <= kept and not kept & {"step-1", "step-2"} and len(kept) <= 5


def test_hosts_that_outrun_their_disks_still_share_a_step(cli):
    flags = ("--hosts", 3, "--worker", "native", "--set", "checkpoint_every=1")
    launcher = cli.start_launch(*flags, "--steps", 10**9)
    wait_for(
        lambda: (
            (cli.run_dir / "run.json").exists() and (cli.status()["checkpoint_step"] or 0) > 5000
        )
    )
    launcher.terminate()
    step = cli.finish(launcher, None).json["checkpoint_step"]
    assert step > 5000
    assert cli.resume("--steps", step + 10).json["updates"] == 10


@pytest.mark.parametrize("damaged", ["checkpoints/step-3", "checkpoint.json"])
def test_a_damaged_part_sends_all_hosts_back_and_deletes_nothing(cli, two, damaged):
    job = cli.job(
        f'{SAVES_UP_TO}echo "from $step"; [ $step != 0 ] || save_to $((5 - 2 * TPU_RUN_HOST_INDEX))'
    )
    cli.launch(*two, "--set", "env.KIND=files", "--set", "checkpoints.keep=5", *job)
    cli.write(f"run/hosts/1/{damaged}", "damaged")
    result = cli.resume()
    assert "run/hosts/1: " in result.err and "all hosts go back to step 2" in result.err
    assert sorted(cli("logs", "run").out.splitlines()) == ["[0] from 2", "[1] from 2"]
    assert result.json["checkpoint_step"] == 2
    aside = cli.run_dir / "hosts/0/set-aside/attempt-0001/checkpoints"
    assert sorted(path.name for path in aside.iterdir()) == ["step-3", "step-4", "step-5"]


@pytest.mark.parametrize("has_opened", [False, True])
def test_a_host_that_missed_the_going_back_deletes_nothing_either(cli, has_opened):
    gate = cli.temp / "gate"
    job = cli.job(
        f"{SAVES_UP_TO}[ $step != 0 ] || {{ save_to $((5 - 2 * TPU_RUN_HOST_INDEX)); exit; }}\n"
        f"echo waits; await -e {gate}"
    )
    cli.launch("--hosts", 2, "--set", "env.KIND=files", "--set", "checkpoints.keep=5", *job)
    cli.write("run/hosts/1/checkpoints/step-3", "damaged")
    first, as_it_was = cli.run_dir / "hosts/0", cli.temp / "as-it-was"
    shutil.copytree(first, as_it_was)
    launcher = cli.start("launch", "--resume", "--run-dir", "run")
    for index in "01":
        wait_for_text(cli.run_dir / f"hosts/{index}/stdout.log", "waits")
    launcher.kill()
    launcher.wait()
    wait_for(lambda: all(cli.status(f"run/hosts/{index}")["status"] == "crashed" for index in "01"))
    if has_opened:
        # As if it was killed with the new attempt on record, and its saves still in place.
        shutil.rmtree(first / "set-aside")
        for folder in ("checkpoints", "commits"):
            shutil.copytree(as_it_was / folder, first / folder, dirs_exist_ok=True)
        shutil.copy(as_it_was / "checkpoint.json", first)
    else:
        shutil.rmtree(first)
        as_it_was.rename(first)
    gate.touch()
    assert cli.resume().json["checkpoint_step"] == 2
    aside = first.glob("set-aside/*/checkpoints/*")
    assert sorted(path.name for path in aside) == ["step-3", "step-4", "step-5"]


def test_a_resume_names_the_host_whose_folder_is_gone(cli):
    cli.launch("--hosts", 2, "--set", "env.KIND=files", *cli.job(f"{SAVES_UP_TO}save_to 2"))
    shutil.rmtree(cli.run_dir / "hosts/1")
    cli.refused(
        "launch", "--resume", "--run-dir", "run", saying="run/hosts/1: its checkpoint is missing"
    )


def test_a_part_that_a_crash_damaged_sends_all_hosts_back(cli):
    job = cli.job(f"{SAVES_UP_TO}[ $step = 0 ] || exit 0; save_to 3; sleep 1000")
    launcher = cli.start_launch("--hosts", 2, "--set", "env.KIND=files", *job)
    wait_for_text(cli.run_dir / "checkpoint.json", '"step":3')
    launcher.kill()
    launcher.wait()
    wait_for(lambda: all(cli.status(f"run/hosts/{index}")["status"] == "crashed" for index in "01"))
    cli.write("run/hosts/1/checkpoints/step-3", "")
    assert cli.resume().json["checkpoint_step"] == 2


@pytest.mark.parametrize(("torn", "code"), [("step-3", 0), ("step-?", 2)])
def test_a_part_that_its_job_tore_before_the_seal(cli, torn, code):
    gate = cli.temp / "gate"
    tear = f'for file in "$TPU_RUN_CHECKPOINT_DIR"/{torn}; do : > "$file"; done; exit 1'
    job = cli.job(
        f"{SAVES_UP_TO}[ $step = 0 ] || exit 0; save_to 3; await -e {gate}\n"
        f"if ! {ON_FIRST}; then {tear}; fi"
    )
    launcher = cli.start_launch("--hosts", 2, "--set", "env.KIND=files", *job)
    wait_for_text(cli.run_dir / "checkpoint.json", '"step":3')
    gate.touch()
    cli.finish(launcher, 1)
    result = cli.resume(code=code)
    assert "run/hosts/1: the checkpoint of step 3 is damaged" in result.err
    assert cli.status()["checkpoint_step"] == (3 if code else 2)


def test_a_slice_that_starts_over_deletes_no_save(cli):
    failed = cli.temp / "failed"
    job = cli.job(
        f"{SAVES_UP_TO}if {ON_FIRST} && [ ! -e {failed} ]; then save_to 3; touch {failed}; exit 1; fi"
    )
    flags = ("--set", "env.KIND=files", "--set", "checkpoints.keep=5", "--set", "retries=1")
    cli.launch("--hosts", 2, *flags, *job)
    assert len(list(cli.run_dir.glob("hosts/0/set-aside/*/checkpoints/*"))) == 3


def test_copies_that_were_given_up_do_not_stay_among_the_commits(cli):
    job = cli.job(
        f"""last() {{ echo $1 > $TPU_RUN_CHECKPOINT_DIR/last; saved $1 last
          await -d $TPU_RUN_CHECKPOINT_DIR/../commits/step-0000000$1
          until grep -qs "\\"step\\":$1" $TPU_RUN_CHECKPOINT_DIR/../checkpoint.json; do sleep .01; done; }}
        [ $TPU_RUN_RESUME_STEP = 0 ] || exit 0
        last 1; if {ON_FIRST}; then last 2; last 3; fi"""
    )
    assert cli.launch("--hosts", 2, *job).json["checkpoint_step"] == 1
    cli.resume()
    assert [path.name for path in (cli.run_dir / "hosts/0/commits").glob("*/")] == ["step-00000001"]
