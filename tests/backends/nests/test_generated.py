"""Generated programs at sizes with whole vectors, remainders and threads, held against NumPy.

Floats are small multiples of 1/16, so that sums in any order are exact. Arrays lie against pages
that cannot be touched, so an access out of bounds ends the process.
"""

import ctypes
import math
import mmap
from itertools import zip_longest

import numpy as np
import pytest

import foretell as ft
from foretell.backends.cpu.nests import launch
from foretell.backends.cpu.nests.codegen import generate
from tests.support.seeds import seeds

DTYPES = ["bool", "uint8", "int8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
DTYPES += ["float32", "float32", "float32", "float64", "float64", "complex64", "complex128"]
LENGTHS = [1, 2, 3, 3, 4, 5, 8, 9, 16, 31, 64, 67, 130, 300, 1031]
UNARY = ["negative", "abs", "square", "sign", "logical_not", "invert", "floor", "conj", "isnan"]
BINARY = ["add", "add", "subtract", "multiply", "maximum", "fmin", "less", "equal", "bitwise_xor"]
BINARY += ["floor_divide", "remainder", "right_shift", "left_shift", "logical_and", "gcd"]
FOLDS = ["sum", "sum", "sum", "max", "min", "any", "all", "prod"]
MOST_ELEMENTS = 400_000


def fenced(size, at_end):
    """Bytes next to a page that can be neither read nor written."""
    pages = -(-size // mmap.PAGESIZE) + 2
    whole = np.frombuffer(mmap.mmap(-1, pages * mmap.PAGESIZE), np.uint8)
    for page in (0, pages - 1):
        address = ctypes.c_void_p(whole[page * mmap.PAGESIZE :].ctypes.data)
        assert ctypes.CDLL(None).mprotect(address, mmap.PAGESIZE, 0) == 0
    start = len(whole) - mmap.PAGESIZE - size if at_end else mmap.PAGESIZE
    return whole[start : start + size]


def some_shape(random):
    while math.prod(shape := random.choice(LENGTHS, random.integers(1, 5))) > MOST_ELEMENTS / 3:
        pass
    return (*map(int, shape), 1, 1)[: max(3, len(shape))]


def some_array(random, shape, dtype=None):
    dtype = np.dtype(dtype or random.choice(DTYPES))
    steps = random.choice([1, 1, 1, 1, 1, 1, -1, 2, 3, -5], len(shape))
    order = random.permutation(len(shape)) if random.random() < 0.25 else np.arange(len(shape))
    larger = [((shape[at] - 1) * abs(steps[at]) + 1) for at in order]
    if math.prod(larger) > 4 * MOST_ELEMENTS:
        return some_array(random, shape, dtype)
    elements = fenced(math.prod(larger) * dtype.itemsize, random.random() < 0.7)
    elements = elements.view(dtype).reshape(larger)
    elements[...] = random.integers(-8, 9, larger).astype(dtype)
    if dtype.kind == "c":
        elements.imag = random.integers(-3, 4, larger)
    elif dtype.kind in "iu" and random.random() < 0.3:
        elements[...] = random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, larger, dtype)
    array = elements.transpose(order.argsort())[(*[slice(None, None, x) for x in steps], ...)]
    return np.broadcast_to(array[..., :1], shape) if shape and random.random() < 0.05 else array


def updated(x, key, value):
    changed = x.copy()
    changed[key] = value
    return changed


def some_step(random, values):
    at, other = random.integers(len(values), size=2)
    at = -1 if random.random() < 0.7 else at
    shape = values[at].shape
    axis = int(random.integers(len(shape)))
    axes = tuple(int(x) for x in np.flatnonzero(random.random(len(shape)) < 0.4)) or (axis,)
    unary, binary, fold = (getattr(np, random.choice(x)) for x in (UNARY, BINARY, FOLDS))
    partner = some_array(random, [x if random.random() < 0.7 else 1 for x in shape[axis:]])
    slices = [slice(None)] * 3 + [slice(1, None), slice(None, -1), slice(1, -1), 0, -1]
    box = tuple(slices[random.integers(len(slices))] for _ in shape)
    slices += [slice(None, None, -1), slice(1, None, 2), slice(None, None, -3)]
    key = (None, *[slices[random.integers(len(slices))] for _ in shape])
    before, after = ((*[slice(None)] * axis, x) for x in (slice(None, -1), slice(1, None)))
    order, dtype = random.permutation(len(shape)).tolist(), random.choice(DTYPES)
    shift, number = int(random.integers(-3, 4)), int(random.integers(5))
    widths = [random.integers(3, size=2).tolist() if x > 2 else [0, 0] for x in shape]
    mode = str(random.choice(["constant", "edge", "wrap", "reflect"]))
    factor = some_array(random, (shape[-1], random.integers(1, 6)), values[at].dtype)
    picks = random.integers(-shape[axis], shape[axis], random.choice(LENGTHS[:12]))
    split = (*shape[:axis], math.gcd(shape[axis], 12), -1, *shape[axis + 1 :])
    locate = random.choice([np.argmin, np.argmax])
    running = random.choice([np.add, np.add, np.maximum, np.bitwise_xor, np.gcd])
    steps = {
        unary.__name__: lambda x, y: unary(x),
        f"{binary.__name__} of two": lambda x, y: binary(x, y),
        f"{binary.__name__} with a {partner.dtype} {partner.shape}": lambda x, y: binary(
            x, partner
        ),
        f"{binary.__name__} with {number}": lambda x, y: binary(x, number),
        f"{binary.__name__} of neighbours on {axis}": lambda x, y: binary(x[before], x[after]),
        "where": lambda x, y: np.where(partner, x, y),
        f"astype {dtype}": lambda x, y: x.astype(dtype),
        f"{fold.__name__} {axes}": lambda x, y: fold(x, axes)[None, None],
        f"less its {fold.__name__} {axes}": lambda x, y: x - fold(x, axes, keepdims=True),
        f"less its last {fold.__name__}": lambda x, y: x - fold(x, -1, keepdims=True),
        f"{locate.__name__} {axis}": lambda x, y: locate(x, axis, keepdims=True),
        f"running {running.__name__} {axis}": lambda x, y: running.accumulate(x, axis),
        "share of its line": lambda x, y: (z := np.gcd(x, 12)) * z.sum(-1, keepdims=True),
        f"[{key}]": lambda x, y: x[key],
        f"transpose {order}": lambda x, y: x.transpose(order),
        f"reshape {split}": lambda x, y: x.reshape(split),
        f"roll {shift} {axis}": lambda x, y: x + np.roll(x, shift, axis),
        f"pad {widths} {mode}": lambda x, y: np.pad(x, widths, mode),
        f"concatenate {axis}": lambda x, y: np.concatenate([x, y * y, x[after]], axis),
        "stack": lambda x, y: np.stack([x, x * x, y], -1),
        f"[{box}] = itself": lambda x, y: updated(x * x, box, y[box].astype(x.dtype)),
        f"[{after}] = earlier": lambda x, y: updated(x, after, x[before] * x[before]),
        f"times {factor.shape}": lambda x, y: x @ factor,
        "dot of lines": lambda x, y: (x[..., None, :] @ y[..., None])[..., 0],
        f"take {len(picks)} on {axis}": lambda x, y: x[(*before[:-1], picks)],
        "outer": lambda x, y: binary(x[..., None], x[..., None, :]),
        "positions": lambda x, y: x + np.arange(shape[-1]),
    }
    name = random.choice(list(steps))
    spread = math.prod(map(max, zip_longest(shape[::-1], values[other].shape[::-1], fillvalue=1)))
    is_too_large = (values[at].size * shape[-1] if name == "outer" else spread) > MOST_ELEMENTS
    may_overflow = "prod" in name and values[at].dtype.kind in "fc"
    # NumPy leaves open what a float gives that an integer cannot hold.
    is_open = ("astype" in name or "itself" in name) and any(
        x.dtype.kind in "fc" for x in (values[at], values[other])
    )
    if is_too_large or may_overflow or (is_open and ("itself" in name or "int" in dtype)):
        return some_step(random, values)
    return f"{at}, {other}: {name}", lambda known: steps[name](known[at], known[other])


def is_tame(value):
    if not (0 < value.size <= MOST_ELEMENTS and 3 <= value.ndim <= 6):
        return False
    if value.dtype.kind not in "fc":
        return True
    parts = np.abs([value.real, value.imag], dtype=np.float64)
    return parts.max() <= 256 and np.all(parts * 16 % 1 == 0) and parts.sum() < 2**19


def some_program(seed):
    random = np.random.default_rng(seed)
    shape = some_shape(random)
    inputs = [some_array(random, shape) for _ in range(2)]
    values, steps, story = list(inputs), [], [f"{x.dtype} {x.shape} {x.strides}" for x in inputs]
    for _ in range(60):
        name, step = some_step(random, values)
        try:
            value = step(values)
        except (TypeError, ValueError, IndexError):
            continue
        if is_tame(value) and len(steps) < 3 + seed % 6:
            values.append(value)
            steps.append(step)
            story.append(name)
    kept = [-1, *random.integers(len(values), size=seed % 3)]

    def program(*arrays):
        known = list(arrays)
        for step in steps:
            known.append(step(known))
        return [known[at] for at in kept]

    return program, inputs, "\n".join([*story, f"gives {kept}"])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", seeds(40))
def test_a_generated_program_streams(seed):
    program, inputs, story = some_program(seed)
    rows = 1 + len(inputs[0]) // 3
    settings = ft.Settings(fusion="always", execution="streamed", block_rows=rows, verify=True)
    *actual, _ = ft.compute(*program(*map(ft.asarray, inputs)), 0, settings=settings)
    for found, wanted in zip(actual, program(*inputs), strict=True):
        np.testing.assert_array_equal(found, wanted, story, strict=True)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", seeds(120))
def test_a_generated_program_gives_what_numpy_gives(seed, launches, monkeypatch):
    def new_result(shape, dtype, strides, parts):
        elements = fenced(math.prod(shape) * dtype.itemsize * parts, seed % 4)
        if parts > 1:
            return elements.view(dtype).reshape(parts, *shape)
        return np.ndarray(shape, dtype, elements, strides=strides)

    if seed % 2 == 0:  # the others leave results that can be overwritten
        monkeypatch.setattr(launch, "_new_result", new_result)
    if seed % 5 < 2:  # as for a CPU with narrower vectors, which has fewer masks
        monkeypatch.setattr(launch, "generate", lambda nest, _: generate(nest, 2 + seed % 5 * 2))
        monkeypatch.setattr(launch, "_compiled", launch._compiled.__wrapped__)
    program, inputs, story = some_program(seed)
    before, expected = [x.copy() for x in inputs], program(*inputs)
    settings = ft.Settings(fusion="always", verify=True, threads=1 + seed % 3)
    *actual, _ = ft.compute(*program(*map(ft.asarray, inputs)), 0, settings=settings)
    for found, wanted in zip([*actual, *inputs], [*expected, *before], strict=True):
        np.testing.assert_array_equal(found, wanted, story, strict=True)
