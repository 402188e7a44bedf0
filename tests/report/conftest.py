import pytest

from .browser import Browser


@pytest.fixture(scope="session")
def browser(tmp_path_factory):
    opened = Browser(tmp_path_factory.mktemp("chromium"))
    yield opened
    opened.close()


@pytest.fixture
def show(cli, browser):
    """Reports on runs, and opens the page."""

    def open_report(*runs, code=0, **view):
        cli("report", *(runs or ["run"]), "-o", "report.html", code=code)
        browser.open(cli.folder / "report.html", **view)
        return browser

    return open_report
