"""Generated programs that pass over rows, held against NumPy.

Numbers are small and whole, so that sums in any order are exact.
"""

import math

import numpy as np
import pytest

import foretell as ft
from foretell.backends.cpu import jit
from foretell.backends.cpu.nests import row_launch
from foretell.kernels.loops.rows import planning
from foretell.optimizer.fusion.arrays import row_passes
from tests.backends.nests.test_generated import fenced, some_array
from tests.support.seeds import one_of, seeds

DTYPES = ["float32", "float32", "float32", "float64", "int32", "int64", "int16", "uint8", "bool"]
HEIGHTS = [65, 96, 131, 1001, 4099, 20_011]
WIDTHS = [1, 2, 3, 4, 5, 8, 10, 17, 33, 64, 150, 1030]
BINARY = ["add", "subtract", "multiply", "maximum", "fmin", "less", "equal", "logical_or", "fmod"]
FOLDS = ["sum", "sum", "max", "min", "any", "all"]
MOST_ELEMENTS = 700_000


def some_step(random, values, fresh):
    at, other = random.integers(len(values), size=2)
    at = -1 if random.random() < 0.7 else at
    (rows, *shape), own = values[at].shape, values[at].dtype
    binary, fold = getattr(np, random.choice(BINARY)), getattr(np, random.choice(FOLDS))
    locate, axis = random.choice([np.argmin, np.argmax]), int(random.integers(len(shape))) + 1
    width, dtype = int(random.choice(WIDTHS)), random.choice(DTYPES)
    partner = fresh([x if random.random() < 0.7 else 1 for x in (rows, *shape)])
    factor, centers = fresh((shape[-1], width), own), fresh((min(width, 10), shape[-1]), own)
    table = fresh((9, width))
    steps = {
        f"{binary.__name__} of two": binary,
        f"{binary.__name__} with a {partner.dtype} {partner.shape}": lambda x, y: binary(
            x, partner
        ),
        f"{binary.__name__} with 3": lambda x, y: binary(x, 3),
        "where": lambda x, y: np.where(partner, x, y),
        f"astype {dtype}": lambda x, y: abs(x).clip(0, 100).astype(dtype),
        f"less its {fold.__name__} {axis}": lambda x, y: x - fold(x, axis, keepdims=True),
        f"{fold.__name__} {axis}": lambda x, y: fold(x, axis, keepdims=x.ndim == 2),
        f"{locate.__name__} {axis}": lambda x, y: locate(x, axis, keepdims=True),
        "one hot": lambda x, y: (locate(x, -1)[..., None] == np.arange(width)).astype(own),
        f"times {factor.shape}": lambda x, y: x @ factor,
        f"times {centers.shape}.T": lambda x, y: x @ centers.T,
        f"{factor.shape}.T times": lambda x, y: (factor.T @ x.T).T,
        "times a vector": lambda x, y: (x @ factor[:, 0])[..., None],
        "apart": lambda x, y: abs(x[:, None] - centers),
        "some columns": lambda x, y: x[:, 1::2],
        "mirrored": lambda x, y: binary(x, x[:, ::-1]),
        "upside down": lambda x, y: binary(x, x[::-1]),
        "looked up": lambda x, y: table[locate(x, -1) % 9],
        "numbered": lambda x, y: binary(x, np.arange(rows)[:, None] % 7),
    }
    name = random.choice(list(steps))
    if values[at].size * max(width, values[other].size // rows) > 10 * MOST_ELEMENTS:
        name = "one hot" if values[at].size * width < MOST_ELEMENTS else "some columns"
    return f"{at}, {other}: {name}", lambda known: steps[name](known[at], known[other])


def some_total(random, values):
    at, other = random.integers(len(values), size=2)
    at, fold = -1 if random.random() < 0.6 else at, getattr(np, random.choice(FOLDS))
    totals = {
        f"{fold.__name__} of all": lambda x, y: fold(x),
        f"{fold.__name__} of columns": lambda x, y: fold(x, 0),
    }
    if values[at].ndim == values[other].ndim == 2:
        totals["product"] = lambda x, y: x.T @ np.fmod(y, 2).astype(x.dtype)
        totals["product of a vector"] = lambda x, y: (y[:, 0] > 0).astype(x.dtype) @ x
    name = random.choice(list(totals))
    return f"{at}, {other}: {name}", lambda known: totals[name](known[at], known[other])


def is_tame(value, rows):
    fits = value.shape[0] == rows and 0 < value.size <= MOST_ELEMENTS and value.ndim in (2, 3)
    return fits and abs(value.astype(float)).sum() < 2**23


def some_program(seed):
    random = np.random.default_rng(seed)
    rows, dtype = int(random.choice(HEIGHTS)), random.choice(DTYPES[:5])

    def fresh(shape, dtype=None):
        dtype = np.dtype(dtype or random.choice(DTYPES))
        array = fenced(math.prod(shape) * dtype.itemsize, seed % 4).view(dtype).reshape(shape)
        if random.random() < 0.15 and (strided := some_array(random, shape, dtype)).flags.writeable:
            array = strided
        array[...] = random.integers(-3 * (dtype.kind != "u"), 4, shape)
        return array

    width = int(random.choice([x for x in WIDTHS if x * rows < MOST_ELEMENTS]))
    inputs = [fresh((rows, width), dtype) for _ in range(2)]
    values, steps, story = list(inputs), [], [f"{x.dtype} {x.shape} {x.strides}" for x in inputs]
    for _ in range(40):
        name, step = some_step(random, values, fresh)
        try:
            value = step(values)
        except (TypeError, ValueError, IndexError):
            continue
        if is_tame(value, rows):
            values.append(value)
            steps.append(step)
            story.append(name)
        if len(steps) == 2 + seed % 6:
            break
    names, totals = zip(*[some_total(random, values) for _ in range(1 + seed % 3)], strict=True)
    kept = [-1, int(random.integers(len(values)))][: random.integers(3)]

    def program(*arrays):
        known = list(arrays)
        for step in steps:
            known.append(step(known))
        return [*[known[at] for at in kept], *[total(known) for total in totals]]

    return program, inputs, "\n".join([*story, *names, f"gives {kept}"])


@pytest.fixture
def passes(monkeypatch):
    """Each pass that ran. Any that can be built is taken, whatever it costs."""
    seen, run = [], row_launch.RowLauncher._run
    monkeypatch.setattr(row_launch.RowLauncher, "_run", lambda *x: seen.append(x) or run(*x))
    monkeypatch.setattr(row_passes, "_seconds_otherwise", lambda *_: [math.inf] * 2)
    monkeypatch.setattr(row_passes, "_lies_in_rows", lambda *_: True)
    return seen


def fenced_result(shape, dtype):
    return fenced(math.prod(shape) * dtype.itemsize, True).view(dtype).reshape(shape)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("vector_width", [2, 4, 8])
def test_generated_passes_give_what_numpy_gives(vector_width, passes, launches, monkeypatch):
    monkeypatch.setattr(jit, "vector_width", lambda: vector_width)
    monkeypatch.setattr(row_launch, "_kernel", row_launch._kernel.__wrapped__)
    chosen = [3 * seed + vector_width // 4 for seed in seeds(25)]
    for seed in chosen:
        program, inputs, story = some_program(seed)
        before, expected = [x.copy() for x in inputs], program(*inputs)
        settings = ft.Settings(fusion="always", verify=True, threads=one_of([1, 2, 3], seed // 3))
        with monkeypatch.context() as patch:
            if seed % 5 < 3:
                layout = 50, one_of([1, 6, 128], seed % 5)
                patch.setattr(planning, "best_layout", lambda *_, chosen=layout: chosen)
            if seed % 2:
                patch.setattr(row_launch, "_new_result", fenced_result)
            # Sorting along a new axis makes a copy, which a result may overwrite.
            lazy = [
                ft.asarray(x) if seed % 2 else np.sort(ft.asarray(x)[None], 0)[0] for x in inputs
            ]
            *actual, _ = ft.compute(*program(*lazy), 0, settings=settings)
        for found, wanted in zip([*actual, *inputs], [*expected, *before], strict=True):
            np.testing.assert_array_equal(found, wanted, f"seed {seed}\n{story}", strict=True)
    assert len(passes) > len(chosen) / 2


@pytest.mark.filterwarnings("ignore")
def test_generated_passes_stream(passes):
    for seed in seeds(25):
        program, inputs, story = some_program(seed)
        rows = (len(inputs[0]) - 1) // 2
        settings = ft.Settings(fusion="always", execution="streamed", block_rows=rows, verify=True)
        *actual, _ = ft.compute(*program(*map(ft.asarray, inputs)), 0, settings=settings)
        for found, wanted in zip(actual, program(*inputs), strict=True):
            np.testing.assert_array_equal(found, wanted, f"seed {seed}\n{story}", strict=True)
    assert passes
