import itertools
import math

import numpy as np
import pytest
import scipy.sparse as sp

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ops.matrices import bits, elementwise, logic, math_functions
from foretell.ops.operator import Operator
from foretell.ops.values import is_sparse
from tests.support.operators import assert_same, csr, matrix, run, run_in_both_formats

NUMBERS = [0.0, 1.0, -1.0, 0.5, -2.5, 2.0, 3.0, 800.0, -800.0, math.inf, -math.inf, math.nan]
FAMILIES = (elementwise, logic, math_functions, bits)
OPERATORS = [x for family in FAMILIES for x in vars(family).values() if isinstance(x, Operator)]


@pytest.mark.parametrize("operator", OPERATORS, ids=lambda x: x.name)
def test_scalars_dense_elements_and_sparse_elements_agree(operator):
    combinations = list(itertools.product(NUMBERS, repeat=len(operator.parameters)))
    kernel = catalog.operator(operator.name).kernel
    expected = matrix([float(kernel(*numbers)) for numbers in combinations])
    columns = [matrix(column) for column in zip(*combinations, strict=True)]
    assert_same(run_in_both_formats(operator.name, *columns), expected)


@pytest.mark.parametrize("operator", [x for x in OPERATORS if x.in_place], ids=lambda x: x.name)
def test_writing_over_the_first_operand_gives_the_same(operator):
    elements = np.resize(NUMBERS, (99, 99))
    for other in (elements.T.copy(), elements[:1], csr(elements), 3, True):
        others = [other] * (len(operator.parameters) - 1)
        with np.errstate(all="ignore"):
            assert_same(
                operator.in_place(elements.copy(), *others),
                run(operator.name, elements, *others),
                0,
            )


@pytest.mark.parametrize("name", ["+", "*", "/", "^", "%%", "pmax", "!=", "&"])
def test_sparse_operands_broadcast(name):
    elements = np.zeros((6, 5))
    elements[0, 1], elements[4, 4], elements[2, 0] = 2, np.inf, -3
    column, row = matrix([1, 0, 2, np.nan, 3, 4]).T.copy(), matrix([1, 2, 3, np.inf, 5])
    for other in (elements[::-1].copy(), column, row, matrix(0), *NUMBERS):
        for operands in ((elements, other), (other, elements)):
            expected = run_in_both_formats(name, *operands)
            assert_same(run(name, *[csr(x) if x is elements else x for x in operands]), expected)


def test_a_few_special_rows_do_not_densify_a_sparse_matrix():
    weights = np.ones((1_000, 1))
    weights[7] = 0
    result = run("/", sp.csr_array(sp.eye_array(1_000, 2_000)), weights)
    assert is_sparse(result)
    assert np.isnan(result.data).sum() == 1_999


def test_a_zero_element_has_no_sign():
    negated = run("<minus>", matrix([0.0]))
    assert_same(run("/", 1, negated), matrix(np.inf))
    assert_same(run("^", negated, -1), matrix(np.inf))


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("+", (2, 3), 5),
        ("+", (True, True), 2.0),
        ("+", (True, 2), 3),
        ("+", ("a", 1e7), "a1.0E7"),
        ("/", (6, 3), 2.0),
        ("%/%", (-7, 2), -3),
        ("%%", (-7, 3), -1),
        ("%%", (7, 0), math.nan),
        ("%/%", (2**62 + 1, 1), 2**62 + 1),
        ("^", (-10, 401), -math.inf),
        ("pmin", (1, 2), 1),
        ("abs", (-2,), 2.0),
        ("round", (-2.5,), -2.0),
        ("round", (0.49999999999999994,), 0.0),
        ("|", (2, 0), True),
        ("<", ("10", "9"), True),
        ("ifelse", (0, 1, "no"), "no"),
        ("bitwShiftL", (1, 63), -(2**63)),
    ],
)
def test_scalar_types_and_values(name, operands, expected):
    assert_same(run(name, *operands), expected)


@pytest.mark.parametrize(
    ("name", "operands", "words"),
    [
        ("*", (2**62, 2), "64 bits"),
        ("-", ("a", 1), "needs a number"),
        ("+", ("a", matrix(1)), "toString"),
        ("+", (matrix([1, 2]), matrix([1, 2, 3])), "same shape"),
    ],
)
def test_errors(name, operands, words):
    with pytest.raises(ScriptError, match=words):
        run(name, *operands)
