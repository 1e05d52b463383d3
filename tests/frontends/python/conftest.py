import pytest

from foretell.frontends.python import gain, plans


@pytest.fixture
def small_parts(monkeypatch):
    """A function and its parts become plans, though NumPy would be quicker."""

    def prepared(executable, infos, _, *, at_once, is_a_part, given):
        return gain.prepared_for(executable, infos, at_once=at_once and not is_a_part)

    monkeypatch.setattr(plans, "prepared_if_quicker", prepared)
