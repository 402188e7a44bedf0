"""What the tests of hosts and slices ask again and again."""

import os

from harness import wait_for

# Saves each step, and waits at step 2 for a file named `go` in the home folder.
PAUSING_JOB = r"""
echo run >> "$HOME/starts"
step=$TPU_RUN_RESUME_STEP
while [ $step -lt 4 ]; do
  step=$((step + 1)); echo "step $step"; progress $step; save $step
  if [ $step = 2 ]; then touch "$HOME/paused"; await -e "$HOME/go"; fi
done
"""


def files_of(folder):
    """Each regular file's bytes and whether it can be run. Links are not followed."""
    found = {}
    for above, _, names in os.walk(folder):
        for name in names:
            path = os.path.join(above, name)
            if os.path.isfile(path) and not os.path.islink(path):
                with open(path, "rb") as file:
                    found[os.path.relpath(path, folder)] = file.read(), os.access(path, os.X_OK)
    return found


def assert_mirrored(cli, host, mirror="run"):
    assert files_of(cli.folder / mirror) == files_of(host.dossier())
    assert cli.claims(mirror)["integrity"] == "proven"


def starts(host):
    path = host.home / "starts"
    return len(path.read_text().split()) if path.exists() else 0


def wait_for_text(path, text):
    wait_for(lambda: path.exists() and text in path.read_text(), f"{text!r} in {path}")
