import signal
from pathlib import Path

import pytest

from harness import BINARY, SANITIZED, Cli

# Under nohup, the launcher would rightly inherit an ignored SIGHUP.
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def cli(tmp_path):
    assert BINARY.exists(), "build it first: ./dev build"
    driver = Cli(tmp_path)
    yield driver
    driver.close()


def sanitizer_reports():
    return set(Path(SANITIZED).glob("report.*")) if SANITIZED else set()


@pytest.fixture(autouse=True)
def no_sanitizer_report():
    """Also of processes whose end no test looks at."""
    earlier = sanitizer_reports()
    yield
    text = "".join(report.read_text() for report in sanitizer_reports() - earlier)
    assert not text, text
