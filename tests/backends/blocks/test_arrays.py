"""Arrays of any rank and dtype in tiny blocks, held against NumPy."""

import numpy as np
import pytest

import foretell as ft
from foretell.backends.blocks import engine
from foretell.ops.values import is_blocked
from tests.frontends.arrays.test_generated_types import assert_identical, some_array, some_program
from tests.support.processes import python
from tests.support.seeds import seeds

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture(params=["streamed", "distributed"])
def in_blocks(request):
    cluster = request.getfixturevalue("cluster") if request.param == "distributed" else None
    return ft.Settings(execution=request.param, cluster=cluster, block_rows=2, verify=True)


@pytest.fixture
def declined(monkeypatch):
    """The operators that were offered to the blocks, and had no form there."""
    names, kernel_for = [], engine.Engine.kernel_for

    def watched(self, instruction, operands):
        kernel = kernel_for(self, instruction, operands)
        if kernel is None and any(map(is_blocked, operands)):
            names.append(instruction.opcode)
        return kernel

    monkeypatch.setattr(engine.Engine, "kernel_for", watched)
    return names


def assert_agrees(seed, settings):
    program, inputs, story = some_program(seed)
    before, expected = [x.copy() for x in inputs], program(*inputs)
    actual = ft.compute(*program(*map(ft.asarray, inputs)), settings=settings)
    assert_identical(actual, expected, story)
    assert_identical(inputs, before, story)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", seeds(200))
def test_a_generated_program_streams(seed):
    settings = ft.Settings(execution="streamed", block_rows=1 + seed % 3, verify=True)
    assert_agrees(seed, settings.replace(optimize=seed % 2 == 0))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", seeds(20))
def test_a_generated_program_runs_on_a_cluster(seed, cluster):
    assert_agrees(seed, ft.Settings(execution="distributed", cluster=cluster, block_rows=2))


def assigned(x, key, value):
    changed = x.copy()
    changed[key] = value
    return changed


ELEMENTS = some_array(np.random.default_rng(1), (7, 3, 4), "float32")
PICKS = np.array([6, -1, 0, 3, 3, -7, 2, 5, 1])
WEIGHTS = np.arange(8, dtype=np.float32).reshape(4, 2)
STEPS = {
    "broadcast": lambda x: x * x[0] + x[:, :1] - np.arange(7, dtype="f4")[:, None, None],
    "cast": lambda x: (x * 4).astype(np.int8),
    "to a matrix and back": lambda x: (x[:, 0] + np.ones((7, 4))).astype(np.float32),
    "sum of all": lambda x: x.sum(),
    "maximum of the first and last": lambda x: x.max((0, 2), keepdims=True),
    "product in turn": lambda x: (x + 3).prod((0, 1), dtype=np.float64) > 1e9,
    "difference in turn": lambda x: np.subtract.reduce(x),
    "argmax": lambda x: x.argmax(0),
    "argmin with NaN": lambda x: np.where(x > 1, np.nan, x).argmin(0),
    "argmax of all": lambda x: x.argmax(),
    "argmax of the last": lambda x: x.argmax(2),
    "cumsum": lambda x: (x > 0).cumsum(0),
    "cumprod": lambda x: np.sign(x + 0.125).cumprod(0),
    "cumsum of the middle": lambda x: x.cumsum(1),
    "slice": lambda x: x[1:6, 1],
    "steps backwards": lambda x: x[5::-2, :, None],
    "position": lambda x: x[-2, 1:],
    "new first axis": lambda x: x[:, 0, None, :2] - x[None, 1:, -1, :2] + x[None, -1, 0, 0],
    "flatten": lambda x: x.reshape(-1),
    "regroup": lambda x: x.reshape(6, 2, 7),
    "transpose within rows": lambda x: x.transpose(0, 2, 1) + 1,
    "swap the first two": lambda x: (x.transpose(1, 0, 2) + 1).cumsum(0),
    "reverse the axes": lambda x: x.T + 1,
    "product": lambda x: x[:, 0] @ WEIGHTS,
    "stack of products": lambda x: x @ x.mT,
    "transforms": lambda x: np.fft.irfft2(np.fft.rfft2(x[:, :2]) * 2),
    "stack of systems": lambda x: np.linalg.solve(x @ x.mT + np.eye(3), x),
    "stack of factors": lambda x: np.linalg.qr(x.mT).R,
    "normal equations": lambda x: x[:, 0].T @ x[:, 1],
    "vector on the left": lambda x: x[:, 0, 0] @ x[:, 1],
    "join the first": lambda x: np.concatenate([x, x[:0], x[:3] + 1]),
    "join the last": lambda x: np.concatenate([x, x + 1], 2),
    "mask of rows": lambda x: x[x[:, 0, 0] > 0],
    "mask of cells": lambda x: x[x > 0],
    "mask of nothing": lambda x: x[x[:, 0, 0] > 99],
    "gather": lambda x: (x + 1)[PICKS],
    "gather of points": lambda x: (x + 1)[PICKS.reshape(3, 3), :, [0, 1, -1]],
    "gather of another axis": lambda x: x[:, [2, 0]],
    "lookup": lambda x: (WEIGHTS if x is ELEMENTS else ft.asarray(WEIGHTS))[(x > 0) * 3],
    "update of columns": lambda x: assigned(x, np.s_[:, 1], x[:, 0]),
    "update of rows": lambda x: assigned(x, np.s_[5:0:-2, 1], x[:3, 0]),
    "update of one row": lambda x: assigned(x, -3, x[0]),
    "sort": lambda x: np.sort(x, 1) + np.argsort(x, stable=True),
    "quantiles": lambda x: np.quantile(x, np.linspace(0, 1, 7), axis=2),
    "Fourier transform": lambda x: np.fft.fft(x),
    "factorizations": lambda x: np.linalg.solve(x @ x.mT + np.eye(3), np.linalg.qr(x)[1]),
    "windows": lambda x: np.lib.stride_tricks.sliding_window_view(x + 1, 2, 1),
    "bytes": lambda x: (x + 1).copy().view(np.uint8),
    "search": lambda x: np.searchsorted(WEIGHTS.ravel(), x) + np.isin(x, [0.5, 1]),
    "count": lambda x: np.bincount((abs(x) * 4).astype(int).ravel(), x.ravel()),
    "roll and differences": lambda x: np.diff(np.roll(x, 2, 0), axis=0),
    "variance": lambda x: np.rint(x.var((0, 1)) * 100),
    "scatter by a mask": lambda x: assigned(x, x > 0, 9),
    "scatter of values": lambda x: assigned(x, x > 0, -x[x > 0]),
    "scatter with repeats": lambda x: assigned(x + 1, (PICKS, 1), np.arange(9)[:, None]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", STEPS)
def test_each_role_has_a_form_on_blocks(name, in_blocks, declined):
    actual = ft.compute(STEPS[name](ft.asarray(ELEMENTS)), settings=in_blocks)
    assert_identical(actual, [STEPS[name](ELEMENTS)], name)
    assert not declined


@pytest.mark.parametrize("step", [lambda x, at: x[at], lambda x, at: assigned(x, at, 0)])
def test_a_position_out_of_bounds_is_an_error(step, in_blocks):
    elements, positions = ft.asarray(np.ones((7, 2, 2))) + 1, ft.asarray(np.arange(8)) + 0
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        step(elements, positions)[:2].compute(settings=in_blocks)


SPILLING = """
import numpy as np, foretell as ft
falling = ft.asarray(np.arange(2000, dtype="f4")[::-1, None, None]) * np.ones((100, 100), "f4")
first = np.sort(falling, 0)
second = np.sort((first + 1)[first[:, 0, 0] >= 0], 0)
third = np.sort(second * np.unique(second[:, 0, 0]).min(), 0)
print((first + second + third).max().compute(memory="290MB"))
try:
    np.sort(np.concatenate([falling] * 4), 0)[0].compute(memory="290MB")
except ft.ScriptError as error:
    print(int("cannot be streamed" in str(error)))
"""


def test_arrays_are_spilled_for_a_step_with_no_form_on_blocks():
    done = python("-c", SPILLING)
    assert done.numbers == [5999, 1]
    assert done.peak_bytes <= 290e6


WIDE_ROWS = """
import sys, numpy as np, foretell as ft
V = ft.read(sys.argv[1])
for result in (V[1:] - V[:-1]).sum(), V[::2].max(), (V - V.mean(0)).max(), V[V > 97].mean():
    print(result.compute(memory="80MB", threads=2))
"""


def test_rows_that_each_nearly_fill_a_block_are_streamed(tmp_path):
    elements = np.lib.format.open_memmap(tmp_path / "v.npy", "w+", "f4", (100, 400, 400))
    elements[:] = np.arange(100)[:, None, None]
    elements.flush()
    done = python("-c", WIDE_ROWS, tmp_path / "v.npy")
    assert done.numbers == pytest.approx([99 * 400 * 400, 98, 49.5, 98.5], rel=1e-5)
    assert done.peak_bytes < 80e6
