"""What going to other hosts costs, beside ssh and rsync on the same real sshd servers."""

import contextlib
import itertools
import os
import shutil
import time

from testbed import Testbed

from .measure import Row, benchmark, medians, timer

LAUNCH = ("launch", "--platform", "cpu")


def testbed(cli):
    return contextlib.closing(Testbed(cli.folder.parent / "bed"))


def bare_ssh(cli, bed, host):
    return timer(cli, *bed.prefix, "ssh", "-F", bed.config, host.name, "true")


@benchmark
def second_launch(cli):
    with testbed(cli) as bed:
        host = bed.add_host()
        ours = timer(cli, *bed.prefix, "tpu-run", *LAUNCH, *bed.flags(host), "--", "true")
        launch, floor = medians(15, ours, bare_ssh(cli, bed, host))
    yield Row("second launch of true over SSH", launch, "ssh DEST true", floor, 2)


@benchmark
def one_edit(cli):
    for number in range(5000):
        cli.write(f"code/{number // 50}/{number}.py", f"value = {number}\n" * 100)
    edits = itertools.count()

    def edit():
        shutil.rmtree(cli.run_dir, ignore_errors=True)
        cli.write("code/7/350.py", "value = 0\n" * next(edits))
        os.sync()

    with testbed(cli) as bed:
        host = bed.add_host()
        flags = (*bed.flags(host), "--run-dir", "run", "--set", "source=code", "--", "true")

        def until_sent():
            """From the command's start until it says that the file has gone."""
            edit()
            start = time.perf_counter()
            launcher = cli.start(*LAUNCH, *flags, prefix=bed.prefix)
            assert b": sent " in launcher.stderr.readline()
            seconds = time.perf_counter() - start
            cli.finish(launcher)
            return seconds

        copy = (
            "rsync",
            "-a",
            "-e",
            f"ssh -F {bed.config}",
            "code",
            f"{host.name}:{host.home}/copy",
        )
        ours, rsync = medians(7, until_sent, timer(cli, *bed.prefix, *copy, before=edit))
    yield Row("one edited file of 5,000, until sent", ours, "rsync -a", rsync, 1.5)


@benchmark
def slice_start(cli):
    with testbed(cli) as bed:
        hosts = [bed.add_host() for _ in range(32)]
        launch = (*bed.prefix, "tpu-run", *LAUNCH, *bed.flags(*hosts), "--run-dir", "run")
        timer(cli, *launch, "--", "true")()
        bed.delay_laptop(round_trip_ms=50)

        def ssh_to_each():
            cli("logs", "-f", "run")  # Until the slice has come home, and takes no more time.
            return sum(bare_ssh(cli, bed, host)() for host in hosts)

        together, one_by_one = medians(
            3,
            timer(
                cli, *launch, "--detach", "--", "true", before=lambda: shutil.rmtree(cli.run_dir)
            ),
            ssh_to_each,
            warm_up=False,
        )
    yield Row(
        "start on 32 hosts, 50 ms away", together, "ssh DEST true, one by one", one_by_one, 0.25
    )
