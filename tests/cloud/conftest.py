import pytest

from .driver import ROUTES, Cloud


@pytest.fixture
def cloud(cli):
    made = Cloud(cli)
    yield made
    made.close()


@pytest.fixture
def google(cloud):
    return cloud.google


@pytest.fixture(params=ROUTES)
def route(request, cloud):
    cloud.configure(request.param)
    return request.param
