"""Reuse of results that are arrays of any rank and dtype."""

import numpy as np
import pytest

import foretell as ft
from foretell.runtime.reuse.memo import Memo
from tests.frontends.arrays.test_generated_types import assert_identical, some_program
from tests.support.seeds import seeds


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", seeds(30))
def test_the_cache_shares_nothing_with_the_caller(seed):
    program, inputs, story = some_program(seed)
    expected = program(*inputs)
    for _ in range(3):
        given = [x.copy("K") for x in inputs]
        actual = ft.compute(*program(*map(ft.asarray, given)), reuse=True, verify=True)
        assert_identical(actual, expected, story)
        for array in (x for x in (*given, *actual) if isinstance(x, np.ndarray)):
            array[...] = 1


def test_only_the_same_shape_and_dtype_are_reused(monkeypatch):
    hits, found = [], Memo.found
    monkeypatch.setattr(Memo, "found", lambda *x: hits.append(entry := found(*x)) or entry)
    elements = np.arange(240, dtype=np.int32).reshape(4, 6, 10)
    for array, is_known in [
        (elements, False),
        (elements.copy(), True),
        (elements.view(np.float32), False),
        (elements.reshape(6, 4, 10), False),
    ]:
        hits.clear()
        actual = ft.asarray(array).max(1).compute(reuse=True)
        np.testing.assert_array_equal(actual, array.max(1), strict=True)
        assert any(hits) == is_known
