"""Runs a page of the manual as its reader would."""

import re
import subprocess

from harness import BINARY, PATIENCE_S, REPO


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def follow(cli, text, prelude="", prefix=()):
    """Saves each Python block that starts with its file's name, then runs the shell blocks."""
    for block in blocks(text, "python"):
        if named := re.match(r"# (\w+\.py)\n", block):
            cli.write(named[1], block)
    script = "".join(block for block in blocks(text, "sh") if "./dev" not in block)
    assert "tpu-run" in script
    subprocess.run(
        [*prefix, "bash", "-exc", prelude + script],
        cwd=cli.folder,
        env=cli.env | {"PATH": f"{BINARY.parent}:{cli.env['PATH']}"},
        stdin=subprocess.DEVNULL,
        timeout=PATIENCE_S,
        check=True,
    )


def page(name):
    return (REPO / name).read_text()


def switch_on(config, key):
    """Removes the // before a key that init left in a comment."""
    return re.sub(
        rf'^  // "{key}":(.*,\n|.*[\[{{]\n(  //   .*\n)+  // [\]}}],\n)',
        lambda found: found[0].replace("  // ", "  "),
        config,
        flags=re.MULTILINE,
    )
