import pytest
from harness import BINARY, Cli


@pytest.fixture
def cli(tmp_path):
    assert BINARY.exists(), "build it first: ./dev build"
    driver = Cli(tmp_path)
    yield driver
    driver.close()
