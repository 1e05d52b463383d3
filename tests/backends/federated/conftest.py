import pytest

from tests.support.sites import Site, data_folder


@pytest.fixture(scope="session")
def sites(tmp_path_factory, _temporary_cache):
    root = tmp_path_factory.mktemp("sites")
    running = [Site(data_folder(root / name), "--memory", "50MB") for name in "abc"]
    yield running
    for site in running:
        site.stop()


@pytest.fixture
def new_site(tmp_path):
    running = []

    def start(*options, **details):
        running.append(Site(data_folder(tmp_path / f"site{len(running)}"), *options, **details))
        return running[-1]

    yield start
    for site in running:
        site.stop()
