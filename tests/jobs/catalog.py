"""Every job in this folder, how to run it, and what `tpu-run check` has to say about it."""

from dataclasses import dataclass
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parent
TOOLS = FOLDER.parents[1] / ".tools"
STEPS, CHECKPOINT_EVERY = 12, 4


@dataclass(frozen=True)
class Job:
    name: str
    level: str  # unmodified, events or module
    reason: str | None = None  # As in `check --json`; None for a job that passes.
    cause: str | None = None  # The start of a leaf's or a variable's name, which `check` must give.
    says: str | None = None  # What went wrong, where no leaf is to blame.
    environment: str = "base"
    layout: str = "numbered"
    passes_with: tuple[str, ...] = ()

    @property
    def python(self):
        return TOOLS / self.environment / "bin" / "python"

    def config(self):
        """The content of a config file, for a launcher that runs in FOLDER."""
        config = {
            "name": self.name.replace("_", "-"),
            "platform": "cpu",
            "command": [str(self.python), f"{self.name}.py"],
            "steps": STEPS,
            "checkpoint_every": CHECKPOINT_EVERY,
            "source": ["*.py"],
        }
        if self.level == "unmodified":
            config["command"] += ["--steps", "{steps}", "--save-every", "{checkpoint_every}"]
            config["command"] += ["--out", "{checkpoint_dir}"]
            config["metrics"] = {"pattern": r"step (?P<step>\d+) loss (?P<loss>\S+)"}
            config["checkpoints"] = {
                "layout": self.layout,
                "resume_args": ["--resume", "{resume_from}"],
            }
        return config


FAULTY = [
    Job("forgets_key", "module", "state_differs", "key"),
    Job("forgets_moments", "module", "state_differs", "opt_state.mu"),
    Job("forgets_position", "module", "state_differs", "position"),
    Job("saves_half_precision", "module", "state_differs", "params"),
    Job("forgets_scheduler", "module", "state_differs", "scheduler", environment="torch"),
    Job("forgets_loss_scale", "module", "state_differs", "scaler", environment="torch"),
    Job("forgets_average", "events", "state_differs", "average"),
    Job("replays_step", "events", "state_differs", says="replayed"),
    Job("skips_step", "events", "state_differs", says="skipped"),
    Job("ignores_resume", "events", "did_not_restore"),
    Job("overwrites_last", "events", "run_failed", says="atomic"),
    Job("reseeds_key", "unmodified", "state_differs", "key"),
    Job("forgets_schedule_step", "unmodified", "state_differs", "schedule_step", layout="orbax"),
    Job("forgets_optimizer", "unmodified", "state_differs", "optimizer", environment="torch"),
    Job(
        "forgets_batch_norm", "unmodified", "state_differs", "model.1.running", environment="torch"
    ),
]
SOUND = [
    Job("sound_schedule", "module"),
    Job("sound_instant", "module"),
    Job("sound_torch", "module", environment="torch"),
    Job("sound_ignores_term", "events"),
    Job("sound_timestamps", "unmodified"),
    Job("sound_orbax", "unmodified", layout="orbax"),
]
UNREPEATABLE = Job(
    "unrepeatable", "module", "not_deterministic", passes_with=("--rtol", "1e-2", "--atol", "1e-3")
)
BY_NAME = {job.name: job for job in [*FAULTY, *SOUND, UNREPEATABLE]}


def as_params(jobs):
    """For `pytest.mark.parametrize`, with the jobs that need torch marked heavy."""
    heavy = {"base": (), "torch": pytest.mark.heavy}
    return [pytest.param(job, id=job.name, marks=heavy[job.environment]) for job in jobs]
