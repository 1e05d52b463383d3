from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from foretell import catalog
from foretell.backends.cplan_partition import cplan_partition
from foretell.backends.llvm import jit, schedule
from foretell.backends.llvm.codegen import KERNEL_NAME, generate
from foretell.backends.llvm.launch import Launcher
from foretell.backends.reference import evaluate
from foretell.ops.partition import STACK
from foretell.plan.cplan import Template
from tests.backends.generated_plans import GeneratedPlan
from tests.backends.plans import prepare
from tests.support.operators import RecordingContext, assert_same, run_block

SEEDS = st.integers(0, 2**32)
TEMPLATES = st.sampled_from([Template.ROW] * 4 + [Template.CELL, Template.MULTI_AGGREGATE])
ROUNDING_OF_A_MEAN = 1e-15


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("vector_width", [2, 4, 8])
@seeded(50)
@given(seed=SEEDS, template=TEMPLATES, size=st.sampled_from([2, 5, 10, 20, 45]))
def test_kernels_match_the_reference(template, vector_width, seed, size):
    case = GeneratedPlan(seed, template, size)
    expected = evaluate(case.cplan, case.operands, RecordingContext())
    actual = prepare(case.cplan, vector_width)(*case.operands)
    assert_same(actual, expected, ROUNDING_OF_A_MEAN)
    copies = [x.copy() if type(x) is np.ndarray and x.base is None else x for x in case.operands]
    spent = [at for at, x in enumerate(copies) if x is not case.operands[at]]
    assert_same(prepare(case.cplan, vector_width, 2).overwriting(copies, spent), actual, 0)


@pytest.mark.parametrize("planar", [False, True], ids=["rows", "planes"])
@seeded(40)
@given(seed=SEEDS, vector_width=st.sampled_from([2, 4, 8]), size=st.sampled_from([3, 8, 16]))
def test_any_plan_runs_in_either_layout(planar, seed, vector_width, size):
    case, context = GeneratedPlan(seed, Template.ROW, size), RecordingContext()
    with mock.patch.object(schedule, "is_planar", return_value=planar):
        planned = schedule.schedule_of(case.cplan, vector_width)
    kernel = Launcher(planned, jit.compile_function(generate(planned), KERNEL_NAME), context)
    expected = evaluate(case.cplan, case.operands, context)
    assert_same(kernel(*case.operands), expected, ROUNDING_OF_A_MEAN)


@seeded(100)
@given(seed=SEEDS, template=TEMPLATES)
def test_blocks_combine_to_the_whole(seed, template):
    case, context = GeneratedPlan(seed, template, 6), RecordingContext()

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
