"""Times tpu-run beside other tools, and exits 1 if a ratio misses its target."""

import argparse
import contextlib
import importlib
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

from harness import Cli, offline

from .measure import BENCHMARKS, PEER_BENCHMARKS, SETTINGS

# It rents 30 times, which takes nearly half as long as all the others together.
LONG = "cloud"

for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    if module.name.startswith("bench_"):
        importlib.import_module(f".{module.name}", __package__)

parser = argparse.ArgumentParser("./dev bench", description=__doc__, allow_abbrev=False)
parser.add_argument("names", nargs="*", metavar="NAME", help="the benchmarks to run")
parser.add_argument("--all", action="store_true", help=f"with no NAME, also run {LONG}")
parser.add_argument("--peers", action="store_true", help="run those of the peers instead")
parser.add_argument("--scale", type=float, default=1, help="shrink the large inputs, as with 0.01")
parser.add_argument("--is-offline", action="store_true", help=argparse.SUPPRESS)
options = parser.parse_intermixed_args()
SETTINGS.scale = options.scale

chosen = PEER_BENCHMARKS if options.peers else BENCHMARKS
if unknown := set(options.names) - set(chosen):
    parser.error(
        f"no benchmark {', '.join(unknown)}; there are {', '.join(BENCHMARKS)}, "
        f"and with --peers {', '.join(PEER_BENCHMARKS)}"
    )
if options.peers and not options.is_offline:
    # Peers may call home. Leaving the network once keeps the cost of that out of the timings.
    os.execvp("unshare", [*offline(), *sys.orig_argv, "--is-offline"])

missed = 0
for name in options.names or (name for name in chosen if options.all or name != LONG):
    with (
        tempfile.TemporaryDirectory(prefix="tpu-run-bench-") as folder,
        contextlib.closing(Cli(Path(folder))) as cli,
    ):
        for row in chosen[name](cli):
            print(row, flush=True)
            missed += row.missed
sys.exit(1 if missed else 0)
