"""The manual's commands run, and its tables agree with the product."""

import re

import pytest

from harness import REPO
from manual import blocks, follow, page

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "name", ["README", "check", "claims", "ci", "init", "report", "troubleshooting"]
)
def test_its_shell_examples_run(cli, name):
    """tests/cloud follows the tutorial, and test_packages.py the page on installing."""
    follow(cli, page("README.md" if name == "README" else f"docs/{name}.md"))


def test_the_pipelines_run_the_command_that_is_tested():
    text = page("docs/ci.md")
    pipelines = blocks(text, "yaml")
    assert pipelines and all(blocks(text, "sh")[0] in pipeline for pipeline in pipelines)


def test_troubleshooting_quotes_real_messages():
    source = "".join(path.read_text() for path in (REPO / "src").rglob("*.cpp"))
    first_cells = re.findall(r"^\| (`.*?) \|", page("docs/troubleshooting.md"), re.MULTILINE)
    quoted = re.findall("`(.*?)`", "".join(first_cells))
    assert len(quoted) > 20
    assert [text for text in quoted if text not in source] == ["No module named 'tpu_run'"]


def test_it_never_installs_from_an_index_by_name():
    for path in PAGES:
        assert not re.search(r"install (-\S+ )*tpu[-_]run\b(?![-_/])", path.read_text()), path.name


def test_its_links_lead_somewhere():
    for source in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", source.read_text()):
            text = (source.parent / path if path else source).read_text(errors="replace")
            headings = [
                re.sub(r"[^\w -]", "", h).lower().replace(" ", "-")
                for h in re.findall(r"^#+ (.*)", text, re.MULTILINE)
            ]
            assert not anchor or anchor in headings, (source.name, path, anchor)


def test_every_config_key_is_documented():
    keys = re.findall(r'\{"([\w.]+)",\s*Type::', (REPO / "src/config/keys.cpp").read_text())
    manual = "".join(path.read_text() for path in PAGES)
    assert len(keys) > 20
    assert [
        key for key in keys if f"`{key}`" not in manual and f"`{key.split('.')[-1]}`" not in manual
    ] == []
