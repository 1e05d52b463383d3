import pytest

from tests.support.sites import Site, data_folder


@pytest.fixture
def new_site(tmp_path):
    running = []

    def start(*options, **details):
        running.append(Site(data_folder(tmp_path / f"site{len(running)}"), *options, **details))
        return running[-1]

    yield start
    for site in running:
        site.stop()
