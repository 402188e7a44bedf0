"""What a page of a million steps costs."""

import random
import re

from .measure import Row, benchmark, medians, timer

STEPS = 1_000_000
SPIKES = {123_457, 500_001, 987_654}


@benchmark
def report(cli):
    noise = random.Random(0).random
    line = '{{"event":"progress","step":{},"loss":{!r},"examples":256,"update_s":{!r}}}\n'
    losses = ((n, 20.0 if n in SPIKES else 1 + 4 / n**0.2 + noise()) for n in range(1, STEPS + 1))
    cli.write("events", "".join(line.format(n, loss, 0.01 + 1 / n) for n, loss in losses))
    cli.launch("--set", "source=job.sh", *cli.job('cat events > "$TPU_RUN_EVENTS"'))
    ours, jq = medians(
        3,
        timer(cli, "tpu-run", "report", "run"),
        timer(cli, "jq", "-c", ".", "run/events.jsonl"),
        warm_up=False,
    )
    yield Row("report of a million steps", ours, "jq -c . over its events", jq, 0.5)
    page = (cli.folder / "run.html").read_text()
    yield Row("its page", len(page.encode()) / 1e6, "the limit", 2, 1, "MB")
    # The chart is 1,000 units wide and high, with 0 at the top, and a column is 2 wide.
    bars = re.findall(r"M([\d.]+) \d+V(\d+)", re.search(r'class="range" d="(.*?)"', page)[1])
    tall = [float(x) for x, top in bars if int(top) < 100]
    drawn = sum(any(abs(x - 1000 * step / STEPS) < 2.1 for x in tall) for step in SPIKES)
    yield Row(
        "its one-step spikes that are not drawn", len(SPIKES) - drawn, "all", len(SPIKES), 0, ""
    )
