import math

import numpy as np
import pytest
import scipy.sparse as sp

from foretell import catalog
from foretell.errors import ScriptError
from tests.support.operators import assert_same, csr, matrix, run, run_in_both_formats

NAN, INF = math.nan, math.inf


def sample(rows, cols, specials=()):
    """Small whole numbers with many zeros and ties, an empty row and a full one."""
    random = np.random.default_rng(rows * cols)
    elements = random.integers(-2, 3, (rows, cols)) * (random.random((rows, cols)) < 0.6) + 0.0
    elements[0], elements[-1] = 0, -1
    elements.flat[random.choice(elements.size, len(specials), replace=False)] = specials
    return elements


# The tall ones take each of the paths for narrow matrices.
SAMPLES = [sample(*shape) for shape in [(7, 5), (601, 3), (530, 9), (520, 40)]]
SAMPLES += [sample(*shape, [NAN, INF, -INF, INF]) for shape in [(6, 4), (515, 3)]]


def count_distinct(elements, axis, keepdims):
    if axis is None:
        return len(np.unique(elements))
    return np.apply_along_axis(lambda line: [len(np.unique(line)) + 0.0], axis, elements)


@pytest.mark.parametrize(
    ("whole", "by_line", "reference"),
    [
        ("sum", "Sums", np.sum),
        ("mean", "Means", np.mean),
        ("min", "Mins", np.min),
        ("max", "Maxs", np.max),
        ("prod", "Prods", np.prod),
        ("var", "Vars", lambda x, **how: np.var(x, ddof=1, **how)),
        ("sd", "Sds", lambda x, **how: np.std(x, ddof=1, **how)),
        ("countDistinct", "CountDistinct", count_distinct),
        ("countDistinctApprox", "CountDistinctApprox", count_distinct),
    ],
)
def test_each_aggregate_along_each_axis(whole, by_line, reference):
    for elements in SAMPLES:
        with np.errstate(all="ignore"):
            expected = [reference(elements, axis=axis, keepdims=True) for axis in (None, 1, 0)]
        assert_same(run_in_both_formats(whole, elements), np.asarray(expected[0]).item())
        assert_same(run_in_both_formats(f"row{by_line}", elements), expected[1])
        assert_same(run_in_both_formats(f"col{by_line}", elements), expected[2])


@pytest.mark.parametrize(
    ("whole", "by_line", "expected"),
    [
        ("sum", "Sums", 0.0),
        ("mean", "Means", NAN),
        ("min", "Mins", INF),
        ("max", "Maxs", -INF),
        ("prod", "Prods", 1.0),
        ("var", "Vars", NAN),
        ("countDistinct", "CountDistinct", 0),
    ],
)
def test_aggregates_of_no_elements(whole, by_line, expected):
    tall, flat = np.zeros((2, 0)), np.zeros((0, 2))
    assert_same(run_in_both_formats(whole, tall), expected)
    assert_same(run_in_both_formats(f"row{by_line}", tall), matrix([[expected], [expected]]))
    assert_same(run_in_both_formats(f"col{by_line}", flat), matrix([expected, expected]))
    assert run_in_both_formats(f"row{by_line}", flat).shape == (0, 1)


@pytest.mark.parametrize("name", ["sum", "mean", "min", "max", "prod", "trace"])
def test_a_zero_result_has_no_sign(name):
    assert repr(run(name, matrix(-0.0))) == "0.0"


@pytest.mark.parametrize("name", ["sum", "rowMeans", "colMaxs", "var"])
@pytest.mark.parametrize("operand", [3.0, "text"])
def test_aggregates_need_a_matrix(name, operand):
    with pytest.raises(ScriptError, match="needs a matrix"):
        run(name, operand)


def test_variance_is_accurate():
    assert run_in_both_formats("var", 1e9 + matrix([1, 2, 3])) == 1
    assert run_in_both_formats("var", matrix(5)) == 0
    assert not run_in_both_formats("colVars", np.full((777, 3), 0.1)).any()


@pytest.mark.parametrize("elements", [[1e300, 1e300, 0], [0, 1e300, 1e300]])
def test_a_product_of_finite_elements_with_a_zero_is_zero(elements):
    assert run_in_both_formats("prod", matrix(elements)) == 0


def test_row_indices_take_the_last_tie_and_pass_over_nan():
    elements = matrix(
        [[5, 5, 1], [0, 0, -1], [0, 0, 0], [1, NAN, 3], [NAN] * 3, [NAN, -INF, NAN], [0, NAN, 2]]
    )
    assert run_in_both_formats("rowIndexMax", elements).T.tolist() == [[2, 2, 3, 3, 1, 2, 3]]
    assert run_in_both_formats("rowIndexMin", elements).T.tolist() == [[3, 3, 3, 1, 1, 2, 1]]


def test_row_indices_of_many_blocks():
    elements = sample(9000, 9)
    last = [max(np.flatnonzero(row == row.max())) + 1 for row in elements]
    assert_same(run_in_both_formats("rowIndexMax", elements), matrix(last).T)


def test_trace():
    assert run_in_both_formats("trace", matrix([[1, 2, 0], [3, 0, 0], [0, 1, 7]])) == 8
    with pytest.raises(ScriptError, match="square"):
        run("trace", matrix([1, 2]))


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        *[(value, True) for value in (2, 0.0, NAN, matrix([NAN, 2]), matrix([0, 3]))],
        *[(value, False) for value in (1, INF, matrix([0, 2]), matrix([0, 0]), matrix([3, 3]))],
    ],
)
def test_contains_a_value_or_a_row(pattern, found):
    assert run_in_both_formats("contains", matrix([[NAN, 2], [0, 3]]), pattern) is found


def test_contains_needs_a_row_of_the_right_width():
    assert run("contains", csr([1, 2]), 0) is False
    with pytest.raises(ScriptError, match="as wide as"):
        run("contains", matrix([1, 2]), matrix([1, 2, 3]))


def test_the_direction_of_a_distinct_count():
    elements = matrix([[1, NAN, NAN], [1, 0, 2]])
    assert_same(run("countDistinct", elements, dir="r"), matrix([[2], [3]]))
    assert_same(run("countDistinctApprox", elements, type="KMV", dir="c"), matrix([1, 2, 2]))
    with pytest.raises(ScriptError, match="for dir"):
        run("countDistinct", elements, dir="rows")


def test_a_huge_sparse_matrix_stays_sparse():
    side = 200_000
    elements = sp.csr_array(([2.0, -3.0], ([5, 9], [7, 9])), shape=(side, side))
    whole = [catalog.operator(name).kernel(elements) for name in ("sum", "min", "prod", "var")]
    assert whole == pytest.approx([-1, -3, 0, 13 / side**2])
    assert catalog.operator("rowIndexMax").kernel(elements)[4:6, 0].tolist() == [side, 8]
    assert catalog.operator("colCountDistinct").kernel(elements).sum() == side + 2


def test_a_mirror_gives_the_transposed_result():
    elements = np.random.default_rng(0).normal(size=(5, 3))
    mirrored = [x for x in catalog.definitions() if getattr(x, "mirror", None)]
    assert len(mirrored) >= 21
    for operator in mirrored:
        turned = catalog.operator(operator.mirror).kernel(elements.T.copy())
        np.testing.assert_allclose(np.transpose(turned), operator.kernel(elements))
