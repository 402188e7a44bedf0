"""The manual's commands run, and its tables agree with the product."""

import re
import subprocess

import pytest

from harness import BINARY, REPO

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/check.md", "docs/claims.md"])
def test_its_shell_examples_run(cli, page):
    blocks = re.findall(r"```sh\n(.*?)```", (REPO / page).read_text(), re.DOTALL)
    script = "".join(block for block in blocks if "./dev" not in block)
    assert "tpu-run" in script
    env = cli.env | {"PATH": f"{BINARY.parent}:{cli.env['PATH']}"}
    subprocess.run(["sh", "-ec", script], cwd=cli.folder, env=env, check=True)


def test_its_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / path if path else page).read_text()
            headings = [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-")
                for h in re.findall(r"^#+ (.*)", text, re.MULTILINE)
            ]
            assert not anchor or anchor in headings, (page.name, path, anchor)


def test_every_config_key_is_documented():
    keys = re.findall(r'\{"([\w.]+)",\s*Type::', (REPO / "src/config/keys.cpp").read_text())
    manual = "".join(page.read_text() for page in PAGES)
    assert len(keys) > 20
    assert [
        key for key in keys if f"`{key}`" not in manual and f"`{key.split('.')[-1]}`" not in manual
    ] == []
