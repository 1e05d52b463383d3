"""Kernels on a real GPU, against the reference kernels."""

import itertools
import math

import numpy as np
import pytest

from foretell.backends.blocks.strategies.strategy import Operation
from foretell.backends.cuda.forms import form_for
from foretell.backends.cuda.fused import applied
from foretell.backends.cuda.matrix import OnDevice
from foretell.backends.reference import evaluate, result_infos
from foretell.ir.hops import FUSED
from foretell.kernels.cplan import Layout, Template
from foretell.ops.values import describe
from tests.backends.cuda.kinds import KINDS
from tests.backends.generated_plans import CELL_OPERATORS, GeneratedPlan
from tests.support.gpus import needs_gpu
from tests.support.operators import RecordingContext, assert_same, run

SPECIAL = [0.0, -0.0, 0.5, 1.0, -1.0, 2.0, 3.0, -2.5, 1e-310, 1e300, math.inf, -math.inf, math.nan]
SPECIAL += [1e-40, -5e-324]  # where flushing float32's subnormals would show


def sent(value):
    if not isinstance(value, np.ndarray):
        return value
    if value.flags.c_contiguous:
        return OnDevice(here=value).on_device()
    return sent(np.pad(value, ((0, 0), (2, 1))))[:, 2:-1]


def fetched(value):
    return value if isinstance(value, float) else OnDevice(there=value).collected()


def assert_matches_reference(cplan, operands, tolerance):
    infos = [describe(x) for x in operands]
    kernel = form_for(Operation(FUSED, infos, result_infos(cplan, infos), cplan))
    actual = tuple(map(fetched, kernel(*map(sent, operands))))
    assert_same(actual, evaluate(cplan, operands, RecordingContext()), tolerance)


@needs_gpu
@pytest.mark.parametrize("seed", range(150))
def test_generated_kernels_match_the_reference(seed):
    template = [Template.CELL, Template.MULTI_AGGREGATE, *[Template.ROW] * 4][seed % 6]
    shapes = ([5, 65, 300, 700, 2100], [1, 3, 130]) if seed % 6 == 5 else ()
    case = GeneratedPlan(seed, template, [2, 5, 10, 20, 45][seed % 5], *shapes)
    assert_matches_reference(case.cplan, case.operands, 1e-15)


@needs_gpu
@pytest.mark.parametrize("cells", [1, 100_000, 30_000_000])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_matches_the_reference_at_any_height(kind, cells):
    cplan, chance = KINDS[kind], np.random.default_rng(cells)
    rows = 1 + cells // max(x.width for x in cplan.operands if x.layout is Layout.ROWS)
    products = {x.inputs[1]: x for x in cplan.nodes if x.op in ("%*%", "%*%t")}
    operands = []
    for at, node in enumerate(cplan.nodes):
        if node not in cplan.operands or node.inputs:
            continue
        shape = (rows if node.layout is Layout.ROWS else 1, node.width + 3 * bool(node.stride))
        if product := products.get(at):
            shape = (-1, product.width) if product.op == "%*%" else (product.width, -1)
        count = node.width if product else math.prod(shape)
        cells = chance.random(count).reshape(shape) / (node.width if product else 1)
        cells = cells[:, 2:-1] if node.stride else cells
        operands.append(0.5 if node.layout is Layout.SCALAR else cells)
    assert_matches_reference(cplan, operands, 1e-10)


@needs_gpu
@pytest.mark.parametrize(("name", "arity"), CELL_OPERATORS.items())
def test_cellwise_operators_match_on_special_values(name, arity):
    cells = np.array([*itertools.product(SPECIAL, repeat=arity)])
    columns = [cells[:, [at]].copy() for at in range(arity)]
    actual = fetched(applied(name, *map(sent, columns)))
    np.testing.assert_allclose(actual, run(name, *columns), rtol=2e-15, atol=1e-320)


@needs_gpu
def test_whole_powers_are_exact():
    bases, exponents = np.arange(-20.0, 21).reshape(-1, 1), np.arange(12.0).reshape(1, -1)
    actual = fetched(applied("^", sent(bases), sent(exponents)))
    assert actual.tolist() == [[x**y for y in range(12)] for x in range(-20, 21)]
