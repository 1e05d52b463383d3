import os

import pytest

from foretell.frontends.scripts.sandbox import missing_support


@pytest.fixture
def guarded(tmp_path, monkeypatch):
    """For a test that makes dry runs, in a folder of its own."""
    if missing_support() and not os.environ.get("CI"):
        pytest.skip(missing_support())
    monkeypatch.chdir(tmp_path)
