"""./dev bench [NAME...]: exits 1 if a ratio misses its target."""

import importlib
import pkgutil
import sys
import tempfile
from pathlib import Path

from harness import Cli

from .measure import BENCHMARKS

for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    if module.name.startswith("bench_"):
        importlib.import_module(f".{module.name}", __package__)

names = sys.argv[1:] or list(BENCHMARKS)
if unknown := set(names) - set(BENCHMARKS):
    sys.exit(f"no benchmark {', '.join(unknown)}; there are: {', '.join(BENCHMARKS)}")
missed = 0
for name in names:
    with tempfile.TemporaryDirectory(prefix="tpu-run-bench-") as folder:
        for row in BENCHMARKS[name](Cli(Path(folder))):
            print(row, flush=True)
            missed += row.ratio > row.target
sys.exit(1 if missed else 0)
