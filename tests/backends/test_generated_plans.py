import numpy as np
import pytest

from foretell import catalog
from foretell.backends.cpu import matrices
from foretell.backends.reference import evaluate, evaluate_arrays
from foretell.kernels.cplan import Template
from foretell.kernels.loops.matrix_plans import array_plan
from foretell.kernels.loops.rows import planning
from foretell.kernels.partition import cplan_partition
from foretell.kernels.shapes import OperandCheck
from foretell.ops.partition import STACK
from foretell.ops.values import ArrayValue
from tests.backends.generated_plans import GeneratedPlan
from tests.backends.plans import prepare
from tests.support.operators import RecordingContext, assert_same, run_block
from tests.support.seeds import one_of, seeds

TEMPLATES = [Template.ROW] * 4 + [Template.CELL, Template.MULTI_AGGREGATE]
VECTOR_WIDTHS = [2, 4, 8]
ROUNDING_OF_A_MEAN = 1e-15


@pytest.mark.slow
@pytest.mark.parametrize("seed", seeds(150))
def test_kernels_match_the_reference(seed):
    case = GeneratedPlan(seed, one_of(TEMPLATES, seed), one_of([2, 5, 10, 20, 45], seed))
    vector_width = one_of(VECTOR_WIDTHS, seed)
    expected = evaluate(case.cplan, case.operands, RecordingContext())
    actual = prepare(case.cplan, vector_width)(*case.operands)
    assert_same(actual, expected, ROUNDING_OF_A_MEAN)
    copies = [x.copy() if type(x) is np.ndarray and x.base is None else x for x in case.operands]
    spent = [at for at, x in enumerate(copies) if x is not case.operands[at]]
    assert_same(prepare(case.cplan, vector_width, 2).overwriting(copies, spent), actual, 0)


@pytest.mark.parametrize("seed", seeds(20))
def test_long_rows_run_in_tiles(seed):
    case = GeneratedPlan(seed, Template.ROW, 3, widths=[131, 1025, 1100], heights=[3, 4, 9, 130])
    kernel = prepare(case.cplan, one_of(VECTOR_WIDTHS, seed))
    expected = evaluate(case.cplan, case.operands, RecordingContext())
    assert_same(kernel(*case.operands), expected, ROUNDING_OF_A_MEAN)


@pytest.mark.parametrize("widest", [1, 6, 128], ids=["rows", "both", "planes"])
@pytest.mark.parametrize("seed", seeds(30))
def test_any_plan_runs_in_any_layout(widest, seed, monkeypatch):
    case, context = GeneratedPlan(seed, Template.ROW, one_of([3, 8, 16], seed)), RecordingContext()
    monkeypatch.setattr(planning, "best_layout", lambda *_: (100, widest))
    monkeypatch.setattr(matrices, "_kernel", matrices._kernel.__wrapped__)
    kernel = prepare(case.cplan, one_of(VECTOR_WIDTHS, seed // 3))
    expected = evaluate(case.cplan, case.operands, context)
    assert_same(kernel(*case.operands), expected, ROUNDING_OF_A_MEAN)


@pytest.mark.parametrize("seed", seeds(100))
def test_blocks_combine_to_the_whole(seed):
    case, context = GeneratedPlan(seed, one_of(TEMPLATES, seed), 6), RecordingContext()

    def kernel(*operands):
        return evaluate(case.cplan, operands, context)

    partition = cplan_partition(case.cplan, kernel)
    height = len(case.operands[0])
    blocks = [rows for rows in (range(height // 3), range(height // 3, height)) if rows]
    parts = [run_block(partition, kernel, rows, height, case.operands) for rows in blocks]
    for at, (combine, whole) in enumerate(
        zip(partition.combine, kernel(*case.operands), strict=True)
    ):
        joined, *others = [part[at] for part in parts]
        for other in others:
            with np.errstate(all="ignore"):
                if combine == STACK:
                    joined = np.vstack([joined, other])
                else:
                    joined = catalog.operator(combine).bind(context)(joined, other)
        assert_same(joined, whole, 1e-9)


@pytest.mark.parametrize("seed", seeds(60))
def test_a_plan_means_the_same_in_the_core(seed):
    case, context = GeneratedPlan(seed, one_of(TEMPLATES, seed), 10), RecordingContext()
    height, columns = OperandCheck(case.cplan).rows_and_columns(case.operands)
    plan = array_plan(case.cplan, height * columns)
    shapes = [[size.low for size in x.info.dims] for x in plan.operands]
    pairs = zip(case.operands, shapes, strict=True)
    arrays = [ArrayValue(np.asarray(x, float).reshape(shape)) for x, shape in pairs]
    expected = evaluate(case.cplan, case.operands, context)
    for actual, wanted in zip(evaluate_arrays(plan, arrays, context), expected, strict=True):
        np.testing.assert_allclose(actual.array.reshape(np.shape(wanted)), wanted, 1e-12)
