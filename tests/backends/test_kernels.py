import math
import subprocess
import sys

import numpy as np
import pytest

from foretell.backends.cpu import jit, kernel_source
from foretell.backends.cpu.nests import calling
from foretell.backends.reference import evaluate
from foretell.errors import InternalError
from foretell.kernels.cplan import CNode, Layout, Template
from foretell.kernels.loops.nest import UnfitError
from tests.backends.plans import Plan, prepare
from tests.support.operators import RecordingContext, assert_same, csr

rng = np.random.default_rng(0)


def normal_equations(width):
    plan = Plan()
    x = plan.rows(width)
    return plan.giving(plan("t%*%", x, plan("%*%", x, plan.shared(width))))


def softmax(width):
    plan = Plan()
    scores = plan("*", plan.rows(width), plan.scalar())
    weights = plan("exp", plan("-", scores, plan("rowMaxs", scores)))
    totals = plan("rowSums", weights)
    shares = plan("/", weights, totals)
    return plan.giving(shares, plan("colMeans", shares), plan("mean", plan("log", totals)))


def scaled_sum(factor):
    plan = Plan(Template.CELL)
    return plan.giving(plan("sum", plan("*", plan.rows(), factor)))


def check(cplan, *operands, **options):
    expected = evaluate(cplan, operands, RecordingContext())
    assert_same(prepare(cplan, **options)(*operands), expected, 1e-11)


@pytest.mark.parametrize("vector_width", [2, 4, 8])
@pytest.mark.parametrize("shape", [(1, 1), (1003, 2), (20_001, 10), (3, 101), (9, 300_001)])
def test_row_kernels_of_any_shape(shape, vector_width):
    x, width = rng.random(shape), shape[1]
    check(normal_equations(width), x, rng.random((width, 1)), vector_width=vector_width, threads=2)
    check(softmax(width), x, 3, vector_width=vector_width, threads=2)


@pytest.mark.parametrize("width", [3, 37, 1100])
def test_equal_rows_give_equal_bits(width):
    plan = Plan()
    x = plan.rows(width)
    kernel = prepare(plan.giving(plan("rowSums", x), plan("%*%", x, plan.shared(width))))
    for result in kernel(np.tile(rng.random(width), (43, 1)), rng.random((width, 1))):
        assert len(np.unique(result)) == 1


def test_a_long_sum_stays_accurate():
    plan = Plan()
    elements = plan("*", plan.rows(1), plan.shared(10_000))
    (total,) = prepare(plan.giving(plan("sum", elements)))(
        np.full((10_000, 1), 0.1), np.ones((1, 10_000))
    )
    assert total == pytest.approx(1e7, rel=1e-12)
    assert prepare(scaled_sum(0.1))(np.ones((4000, 2500)))[0] == pytest.approx(1e6, rel=1e-14)


def test_a_scalar_result_is_a_float_with_no_signed_zero():
    plan = Plan(Template.CELL)
    (least,) = prepare(plan.giving(plan("min", plan.rows())))(np.full((3, 3), -0.0))
    assert type(least) is float
    assert math.copysign(1, least) == 1


def test_an_element_plan_may_reduce_column_vectors_along_an_axis():
    plan = Plan(Template.CELL)
    x = plan.rows()
    cplan = plan.giving(plan("colSums", x), plan("t%*%", x, x))
    check(cplan, rng.random((9, 1)))
    with pytest.raises(InternalError):
        prepare(cplan)(rng.random((9, 2)))


def test_views_and_unusual_arrays():
    x, v = rng.random((40, 7)), rng.random((7, 1))
    for operand in (x[3:38], x[::2], np.asfortranarray(x), x.astype(np.float32)):
        check(normal_equations(7), operand, v)


def test_sparse_and_empty_operands_take_the_reference_path():
    check(normal_equations(3), csr(np.eye(3)), rng.random((3, 1)))
    check(normal_equations(3), np.empty((0, 3)), rng.random((3, 1)))
    check(normal_equations(0), np.empty((2, 0)), np.empty((0, 1)))
    check(scaled_sum(2.0), np.empty((5, 0)))


@pytest.mark.parametrize(
    "operands",
    [
        (np.ones((5, 4)), np.ones((3, 1))),
        (np.ones((5, 3)), np.ones((2, 1))),
        (np.ones((5, 3)), np.ones((1, 3))),
        (np.ones((5, 3)), 1.0),
        (np.ones(15), np.ones((3, 1))),
        (np.ones((5, 3)),),
    ],
)
def test_operands_of_the_wrong_size_are_refused(operands):
    with pytest.raises(InternalError):
        prepare(normal_equations(3))(*operands)


def test_operands_must_agree_with_each_other():
    plan = Plan(Template.CELL)
    kernel = prepare(plan.giving(plan("ifelse", plan.rows(), plan.rows(), plan.scalar())))
    x = np.ones((2, 3))
    for operands in [(x, np.ones((3, 2)), 1), (x, np.ones((1, 3)), 1), (x, x, x), (x, x, "1")]:
        with pytest.raises(InternalError):
            kernel(*operands)


def test_an_inconsistent_plan_is_refused():
    plan = Plan()
    narrow, wide = plan.rows(3), plan.rows(9)
    with pytest.raises(InternalError):
        prepare(plan.giving(plan.add(CNode("+", Layout.ROWS, 9, (narrow, wide)))))


def test_the_cache_tells_constants_apart_by_their_bits(monkeypatch):
    compiled, compile_function = [], jit.compile_function
    monkeypatch.setattr(
        jit, "compile_function", lambda *x: compiled.append(x) or compile_function(*x)
    )
    for constant in ["0.0", "-0.0", "nan"] * 2:
        plan = Plan()
        kernel = prepare(plan.giving(plan("*", plan.rows(11), float(constant))))
        assert repr(kernel(np.ones((1, 11)))[0].item(0)) == constant
    assert len(compiled) == 3


def test_the_reference_runs_where_numpys_loops_cannot_be_found(monkeypatch):
    def missing(_):
        raise UnfitError

    monkeypatch.setattr(calling, "addresses_of", missing)
    plan = Plan()
    check(plan.giving(plan("acos", plan.rows(13))), rng.random((5, 13)))


def test_the_source_has_explicit_vectors():
    assert "fmul <16 x double>" in kernel_source(normal_equations(100), 8)


def test_importing_loads_no_heavy_library():
    script = (
        "import sys, foretell.backends.cpu; assert not {'numpy', 'llvmlite'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_kernel_loads_no_family_that_it_does_not_use():
    script = "X = matrix(seq(1, 1200), 300, 4); print(sum(t(X) %*% exp(X %*% X[1:4, ] / 1e9)))"
    code = (
        f"import sys, foretell as ft; ft.compile({script!r}, fusion='always').run();"
        "assert 'foretell.backends.cpu.matrices' in sys.modules;"
        "assert not [x for x in sys.modules if '.ops.nn' in x or '.ops.frames.' in x]"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def gradient(width, classes):
    plan = Plan()
    x = plan.rows(width)
    weights = plan("exp", plan("%*%", x, plan.shared(width * classes)))
    shares = plan("/", weights, plan("rowSums", weights))
    return plan.giving(shares, plan("t%*%", x, shares), plan("t%*%", shares, x))


@pytest.mark.parametrize(
    ("rows", "width", "classes"), [(1, 1, 3), (40_003, 13, 5), (9001, 33, 32), (77, 3, 1500)]
)
def test_products_give_the_same_bits_on_any_number_of_threads(rows, width, classes):
    cplan = gradient(width, classes)
    operands = rng.random((rows, width)), rng.random((width, classes)) / width
    check(cplan, *operands)
    assert_same(prepare(cplan, threads=2)(*operands), prepare(cplan)(*operands), 0)


def test_only_short_rows_are_transposed():
    assert "a transposition" in kernel_source(gradient(50, 5))
    assert "a transposition" not in kernel_source(gradient(50, 64))


def sum_of_logs(*, reassociates=True):
    plan = Plan(Template.CELL)
    return plan.giving(plan("sum", plan("log", plan.rows())))._replace(reassociates=reassociates)


@pytest.mark.parametrize("vector_width", [2, 4, 8])
@pytest.mark.parametrize("odd", [1.0, 0.0, -0.0, -1.0, 5e-324, 1.7e308, math.inf, math.nan])
def test_a_sum_of_logarithms_holds_for_every_double(odd, vector_width):
    for count in (1, 37, 20_003):
        for place in (0, -1):
            elements = np.exp(rng.uniform(-700, 709, (count, 1)))
            elements[place] = odd
            check(sum_of_logs(), elements, vector_width=vector_width)


def test_a_sum_of_logarithms_is_a_product_only_where_allowed():
    assert prepare(sum_of_logs())(np.ones((999, 99))) == (0.0,)
    assert "logs.odd" in kernel_source(sum_of_logs())
    assert "logs.odd" not in kernel_source(sum_of_logs(reassociates=False))
