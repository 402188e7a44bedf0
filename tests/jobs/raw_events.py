"""The launcher's variables and events, as a job in any language would use them."""

import json
import os
from pathlib import Path

STEPS = int(os.environ["TPU_RUN_STEPS"])
CHECKPOINT_DIR = Path(os.environ["TPU_RUN_CHECKPOINT_DIR"])
RESUME_STEP = int(os.environ["TPU_RUN_RESUME_STEP"])
RESUME_FROM = os.environ.get("TPU_RUN_RESUME_FROM")


def emit(event, **fields):
    with open(os.environ["TPU_RUN_EVENTS"], "a") as events:
        events.write(json.dumps({"event": event, **fields}) + "\n")


def save_is_due(step):
    return step % int(os.environ["TPU_RUN_CHECKPOINT_EVERY"]) == 0 or step == STEPS
