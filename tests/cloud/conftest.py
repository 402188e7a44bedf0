import pytest

from .driver import ROUTES, Cloud, WarmGcloud


@pytest.fixture(scope="session")
def warm_gcloud(tmp_path_factory):
    made = WarmGcloud(tmp_path_factory.mktemp("gcloud"))
    yield made
    made.close()


@pytest.fixture
def cloud(cli, warm_gcloud):
    made = Cloud(cli, warm_gcloud)
    yield made
    made.close()


@pytest.fixture
def google(cloud):
    return cloud.google


@pytest.fixture(params=ROUTES)
def route(request, cloud):
    cloud.configure(request.param)
    return request.param
