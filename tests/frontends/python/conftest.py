import pytest

from foretell.frontends.python import plans


@pytest.fixture
def small_parts(monkeypatch):
    """Parts of a function become plans however small their arrays are."""
    monkeypatch.setattr(plans, "_LEAST_CELLS_FOR_A_PART", 0)
    monkeypatch.setattr(plans, "_LEAST_CELLS_FOR_THE_EXECUTOR", 0)
