"""Dossiers written by hand, since exact times and TPU chips cannot be had from a real run here."""

import hashlib
import json

T0 = 1_800_000_000


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def reseal(root):
    files = sorted(
        str(path.relative_to(root))
        for path in root.rglob("*")
        if path.is_file() and path != root / "SHA256SUMS" and path != root / ".lock"
    )
    lines = [f"{hashlib.sha256((root / f).read_bytes()).hexdigest()}  {f}\n" for f in files]
    (root / "SHA256SUMS").write_text("".join(lines))


def attempt(root, number, opened, steps, status="completed", platform="tpu", step_s=2, every=10):
    """10 s to start, 30 s to compile, `step_s` a step, 5 s a save, 4 s to end. Returns its end."""
    now = opened + 10
    events = [{"event": "started", "backend": platform, "device_count": 4, "time": now}]
    now += 30
    for step in steps:
        now += step_s
        events.append({"event": "progress", "step": step, "loss": 1 / step, "time": now})
        if every and step % every == 0:
            now += 5
            events.append({"event": "checkpoint", "step": step, "path": "x", "time": now})
    now += 4
    run = {"schema_version": 1, "attempt": number, "status": status, "platform": platform}
    run |= {"opened_at": opened, "wall_s": now - opened, "resume_step": steps[0] - 1}
    run |= {"target_step": steps[-1], "target_checked": True}
    write_json(root / "run.json", run)
    write_json(root / "config.json", {"platform": platform, "worker": "native"})
    chips = [{"platform": "tpu", "model": "v6e"}] * 4
    write_json(root / "environment.json", {"accelerators": chips if platform == "tpu" else []})
    lines = [json.dumps({"seq": seq, **event}) + "\n" for seq, event in enumerate(events, 1)]
    (root / "events.jsonl").write_text("".join(lines))
    reseal(root)
    return now


def lease(requested, paid_from, gone, price=36.0):
    place = {"name": "tpu-run-0a1b-1", "zone": "us-east5-a"}
    node = {"kind": "node", **place, "absent_at": gone, "proof": [1]}
    times = {"requested_at": requested, "paid_from": paid_from, "ends_at": gone + 1000}
    return {**place, "price_per_hour": price, "resources": [node], **times}


def ledger(root, *leases):
    record = {"schema_version": 1, "id": "0a1b", "project": "some-project", "route": "tpu-vm"}
    write_json(root / "cloud/ledger.json", record | {"accelerator": "v6e-4", "leases": leases})
    reseal(root)


def rented_pilot(root, **options):
    """Waits 100 s, sets up for 60 s, runs 40 steps, and idles for 20 s, at a cent a second."""
    end = attempt(root, 1, T0 + 160, range(1, 41), **options)
    ledger(root, lease(T0, T0 + 100, end + 20))


def preempted_run(root):
    """Loses its machine after step 25, and goes on from step 20 on another."""
    lost = attempt(root / "history/attempt-0001", 1, T0 + 160, range(1, 26), "preempted")
    end = attempt(root, 2, lost + 120, range(21, 41))
    ledger(root, lease(T0, T0 + 100, lost + 10), lease(lost + 10, lost + 60, end + 20))
