from math import inf

import pytest

from foretell.runtime.reuse import keys, memo, parts
from foretell.runtime.reuse.cache import CACHE


@pytest.fixture(autouse=True, scope="module")
def _everything_is_worth_keeping():
    """So that small values take the paths of large ones, whatever the clock says."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(memo, "LEAST_SECONDS", 0.0)
        patch.setattr(memo, "BYTES_A_SECOND_AT_FIRST", inf)
        patch.setattr(memo, "BYTES_A_SECOND_ON_A_REPEAT", inf)
        patch.setattr(keys, "SMALL_BYTES", 64)
        patch.setattr(parts, "LEAST_JOINED_BYTES", 0)
        yield


@pytest.fixture(autouse=True)
def _empty_cache():
    CACHE.shrink(0)
    yield
    CACHE.shrink(0)
