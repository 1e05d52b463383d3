import numpy as np
import pytest

from foretell import catalog
from foretell.errors import ScriptError
from tests.support.operators import assert_same, matrix, run, run_in_both_formats


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (1, 1), (6, 4), (5, 300), (700, 100)])
@pytest.mark.parametrize(
    ("name", "ufunc", "axis"),
    [
        ("cumsum", np.add, 0),
        ("cumprod", np.multiply, 0),
        ("cummin", np.minimum, 0),
        ("cummax", np.maximum, 0),
        ("rowcumsum", np.add, 1),
    ],
)
def test_running_folds(name, ufunc, axis, shape):
    elements = np.random.default_rng(1).uniform(0.5, 1.5, shape)
    elements.flat[5:200:61] = 0
    elements[3:4, 1:3] = [np.nan, np.inf][: elements[3:4, 1:3].shape[1]]
    with np.errstate(all="ignore"):
        expected = ufunc.accumulate(elements, axis)
        assert_same(catalog.operator(name).in_place(elements.copy()), expected, 0)
    assert_same(run_in_both_formats(name, elements), expected, 0)


def test_cumsumprod_restarts_at_a_zero_weight():
    pairs = matrix([[1, 9], [2, 0.5], [3, 0], [0, 2]])
    assert_same(run_in_both_formats("cumsumprod", pairs), matrix([[1], [2.5], [3], [6]]))


def test_cumsumprod_carries_on_over_many_rows():
    assert run("cumsumprod", np.ones((40_000, 2)))[-1, 0] == 40_000


def test_cumsumprod_needs_two_columns():
    with pytest.raises(ScriptError, match="two columns"):
        run("cumsumprod", np.ones((2, 3)))
