import signal

import pytest

from harness import BINARY, Cli

# Under nohup, the launcher would rightly inherit an ignored SIGHUP.
signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture
def cli(tmp_path):
    assert BINARY.exists(), "build it first: ./dev build"
    driver = Cli(tmp_path)
    yield driver
    driver.close()
