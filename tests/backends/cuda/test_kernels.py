"""Generated kernels against the reference kernels, on the emulator and on a GPU."""

import itertools
import math
from functools import partial

import numpy as np
import pytest

from foretell import catalog
from foretell.backends.blocks.strategies.strategy import Operation
from foretell.backends.cuda import schedule
from foretell.backends.cuda.forms import form_for
from foretell.backends.cuda.fused import applied
from foretell.backends.cuda.launch import written
from foretell.backends.cuda.library import DeclinedError
from foretell.backends.cuda.on_device import OnDevice, is_dense
from foretell.backends.reference import evaluate, evaluate_arrays, result_infos
from foretell.ir.hops import FUSED
from foretell.ir.info import DTYPE_BYTES
from foretell.kernels.cplan import Template
from foretell.ops.values import ArrayValue, describe
from tests.backends.cuda.devices import Gpu
from tests.backends.cuda.kinds import KINDS, Arrays, all_functions, folds, operands_for
from tests.backends.generated_plans import ELEMENT_OPERATORS, GeneratedPlan
from tests.backends.nests.test_functions import extremes
from tests.support.operators import RecordingContext, assert_same, run
from tests.support.seeds import seeds

pytestmark = pytest.mark.filterwarnings("ignore")

SPECIAL = [0.0, -0.0, 0.5, 1.0, -1.0, 2.0, 3.0, -2.5, 1e-310, 1e300, math.inf, -math.inf, math.nan]
SPECIAL += [1e-40, -5e-324]  # where flushing float32's subnormals would show


def sent(value):
    if not hasattr(value, "shape"):
        return value
    if isinstance(value, ArrayValue) or value.flags.c_contiguous:
        return OnDevice(here=value).on_device()
    return sent(np.pad(value, ((0, 0), (2, 1))))[:, 2:-1]


def fetched(value):
    return value.get() if is_dense(value) else value


def results_of(plan, operands):
    infos = [describe(x) for x in operands]
    kernel = form_for(Operation(FUSED, infos, result_infos(plan, infos), plan))
    return tuple(map(fetched, kernel(*map(sent, operands))))


def assert_matches_reference(cplan, operands, tolerance):
    assert_same(
        results_of(cplan, operands), evaluate(cplan, operands, RecordingContext()), tolerance
    )


def beside_reference(plan, *arrays):
    operands = [*map(ArrayValue, arrays)]
    expected = evaluate_arrays(plan, operands, RecordingContext())
    return zip(results_of(plan, operands), [x.array for x in expected], strict=True)


def assert_arrays_match(plan, *arrays):
    for actual, expected in beside_reference(plan, *arrays):
        np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.fixture
def _few_blocks(monkeypatch):
    """So that a block takes several tiles even of a small operand."""
    monkeypatch.setattr(schedule, "MOST_PARTS", 9)
    monkeypatch.setattr(schedule, "_MOST_BLOCKS", 11)
    written.cache_clear()
    yield
    written.cache_clear()


@pytest.mark.usefixtures("_few_blocks")
def test_generated_plans_on_matrices(device):
    def case(seed):
        template = [Template.CELL, Template.MULTI_AGGREGATE, *[Template.ROW] * 4][seed % 6]
        shapes = ([5, 65, 300, 700, 2100], [1, 3, 130]) if seed % 6 == 5 else ()
        made = GeneratedPlan(seed, template, [2, 5, 10, 20, 45][seed % 5], *shapes)
        return partial(assert_matches_reference, made.cplan, made.operands, 1e-15)

    device.check(map(case, seeds(150 if isinstance(device, Gpu) else 30)))


def test_each_kind_at_any_height(device):
    sizes = [1, 100_000, *[30_000_000] * isinstance(device, Gpu)]
    device.check(
        partial(assert_matches_reference, cplan, operands_for(cplan, elements), 1e-10)
        for cplan, elements in itertools.product(KINDS.values(), sizes)
    )


@pytest.mark.slow
def test_elementwise_operators_on_special_values(device):
    def check(name, arity):
        elements = np.array([*itertools.product(SPECIAL, repeat=arity)])
        columns = [elements[:, [at]].copy() for at in range(arity)]
        actual = fetched(applied(name, *map(sent, columns)))
        np.testing.assert_allclose(actual, run(name, *columns), 2e-15, 1e-320, err_msg=name)

    def whole_powers_are_exact():
        bases, exponents = np.arange(-20.0, 21).reshape(-1, 1), np.arange(12.0).reshape(1, -1)
        actual = fetched(applied("^", sent(bases), sent(exponents)))
        assert actual.tolist() == [[x**y for y in range(12)] for x in range(-20, 21)]

    device.check([*[partial(check, *x) for x in ELEMENT_OPERATORS.items()], whole_powers_are_exact])


def assert_agrees(actual, expected, name):
    if expected.dtype.kind not in "fc":
        np.testing.assert_array_equal(actual, expected, name, strict=True)
        return
    known = np.finfo(expected.dtype)
    least = known.smallest_subnormal * (
        "exp" in name or "log" in name or expected.dtype.kind == "c"
    )
    np.testing.assert_allclose(actual, expected, 8 * known.eps, least, err_msg=name, strict=True)
    if expected.dtype.kind == "f" and not ("min" in name or "max" in name):
        zeros = expected == 0
        assert np.array_equal(np.signbit(actual[zeros]), np.signbit(expected[zeros])), name


def test_each_function_and_cast_of_each_dtype_on_extreme_values(device):
    def check(dtype):
        x, y = (z.ravel() for z in np.meshgrid(*[extremes(dtype)] * 2))
        tame = np.resize(np.array([0, 1, 2, 2.75, 7, 100.5]).astype(dtype), x.shape)
        names, plan = all_functions(dtype, len(x))
        for name, pair in zip(names, beside_reference(plan, x, y, tame), strict=True):
            # Whether NumPy's complex products overflow depends on the CPU's instructions.
            is_open = "complex" in dtype and name in ("multiply", "square")
            kept = (abs(x) < 1e7) & (abs(y) < 1e7) if is_open else ...
            if name == "gammaln":  # which SciPy lets overflow for the smallest numbers
                kept = ~(abs(x) < np.finfo(dtype).tiny)
            assert_agrees(*[z[kept] for z in pair], f"{name} of {dtype}")

    device.check(partial(check, dtype) for dtype in DTYPE_BYTES)


@pytest.mark.usefixtures("_few_blocks")
def test_folds_scans_and_gathers_of_each_width(device):
    def case(dtype, order):
        elements = np.random.default_rng(0).integers(-1, 2, (30, 40, 50)).astype(dtype, order)
        if dtype in ("float32", "float64"):
            elements[3, 5:7, 8], elements[4, 0, 0] = np.nan, np.inf
        return partial(assert_arrays_match, folds(dtype), elements)

    dtypes = ["bool", "int8", "uint16", "int64", "float16", "float32", "float64", "complex64"]
    device.check(map(case, dtypes, itertools.cycle("CCF")))


def test_a_long_sum_of_float32_keeps_its_digits(device):
    build, elements = Arrays(), np.full((400_000, 2), 0.1, "float32")
    plan = build.giving(
        build("np.reduce", build.given(elements.shape, "float32"), "add", "0", "float32", False)
    )
    (total,) = results_of(plan, [ArrayValue(elements)])
    assert total.tolist() == [40_000, 40_000]


def test_a_stage_reads_other_rows_of_a_result_only_in_a_later_kernel(device):
    def case(name, *attributes):
        build = Arrays()
        x, picks = build.given((200, 200, 9), "int32"), build.given((200,), "int64")
        sums = build("np.reduce", x, "add", "2", "int32", False)
        moved = build(name, sums, *[picks if y is ... else y for y in attributes])
        chance = np.random.default_rng(0)
        operands = chance.integers(0, 99, (200, 200, 9), "int32"), chance.permutation(200)
        return partial(assert_arrays_match, build.giving(build("np.negative", moved)), *operands)

    views = [("np.view", "i", 0), ("np.view", "s", None, None, -1), ("np.transpose", "1,0")]
    device.check(case(*x) for x in [*views, ("np.take", "a", ...), ("np.take", ":a", ...)])


def test_a_conversion_between_an_array_and_a_matrix_stays_there(device):
    def converted(name, value, *attributes):
        infos = [describe(x) for x in (value, *attributes)]
        form = form_for(Operation(name, infos, [catalog.operator(name).infer(infos)]))
        return form(there := sent(value), *attributes), there

    def check():
        matrix = np.arange(6.0).reshape(6, 1)
        array, there = converted("<as array>", matrix, 1, "float64")
        assert (array.shape, array.base is not None) == ((6,), True)
        assert array.get().tolist() == there.get().ravel().tolist()
        assert converted("<as array>", matrix, 2, "int8")[0].get().dtype == "int8"
        for elements in (np.arange(6).reshape(3, 2).T, np.float32([1e-40, 2]), np.array(2.5)):
            actual = converted("<as matrix>", ArrayValue(elements))[0].get()
            np.testing.assert_array_equal(
                actual, run("<as matrix>", ArrayValue(elements)), strict=True
            )
        with pytest.raises(DeclinedError):
            converted("<as matrix>", ArrayValue(np.array([2**53 + 1])))

    device.check([check])
