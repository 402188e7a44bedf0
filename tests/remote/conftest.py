import functools

import pytest

from testbed import Testbed


@pytest.fixture
def bed(cli, tmp_path):
    """Puts the laptop on a network of its own. Every command of the test runs there."""
    testbed = Testbed(tmp_path / "bed")
    cli.start = functools.partial(cli.start, prefix=testbed.prefix)
    yield testbed
    testbed.close()


@pytest.fixture
def host(bed):
    return bed.add_host()


@pytest.fixture
def pair(bed):
    return bed.add_host(), bed.add_host()


@pytest.fixture
def ssh(bed, host):
    return bed.flags(host)
