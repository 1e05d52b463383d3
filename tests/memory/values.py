"""Operands that are large enough for their copies to show, and awkward in shape or content."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from foretell.ops.values import ArrayValue, ListValue

ELEMENTS = 2**21
SIDE = 2**11


class Input(NamedTuple):
    name: str
    make: Callable

    def __repr__(self):
        return self.name


def _rng():
    return np.random.default_rng(0)


def dense(rows, cols):
    return Input(f"{rows}x{cols}", lambda: _rng().random((rows, cols)))


def labels(rows, cols, count):
    def make():
        return _rng().integers(1, count + 1, (rows, cols)).astype(float)

    return Input(f"{rows}x{cols} of {count}", make)


def _csr(rows, cols, at_rows, at_cols):
    places = at_rows.astype(np.int32), at_cols.astype(np.int32)
    matrix = sp.coo_array((_rng().random(len(at_rows)) / 8 + 0.01, places), (rows, cols)).tocsr()
    matrix.sum_duplicates()
    return matrix


def sparse(rows, cols, entries, seed=0):
    def make():
        rng = np.random.default_rng(seed)
        return _csr(rows, cols, rng.integers(0, rows, entries), rng.integers(0, cols, entries))

    return Input(f"sparse {rows}x{cols}" + "'" * seed, make)


def changed(name, source, change):
    return Input(f"{name} {source.name}", lambda: change(source.make()))


def with_nan(source):
    def change(matrix):
        matrix.ravel()[::2] = np.nan
        return matrix

    return changed("half NaN", source, change)


def positive_definite(side):
    return changed("definite", dense(side, side), lambda x: x + x.T + side * np.eye(side))


def stack(*shape, dtype="float64"):
    """An array. If its matrices are square, either half makes them positive definite."""

    def make():
        elements = _rng().random(shape) + min(shape[-2:]) * np.eye(*shape[-2:])
        return ArrayValue(elements.astype(dtype))

    return Input(f"{'x'.join(map(str, shape))} {dtype}", make)


def array(*shape, dtype="float32", below=100):
    """Its elements lie from 0 to `below`."""

    def make():
        return ArrayValue(np.asarray(_rng().random(shape) * below).astype(dtype))

    return Input(f"{'x'.join(map(str, shape))} {dtype} below {below}", make)


def mask(*shape):
    """Nearly all of it is true, as the most is picked then."""
    return Input(f"mask {shape}", lambda: ArrayValue(_rng().random(shape) < 0.99))


def viewed(name, source, view):
    return changed(name, source, lambda x: ArrayValue(view(x.array)))


def _star():
    line, zeros = np.arange(SIDE), np.zeros(SIDE, int)
    return _csr(SIDE, SIDE, np.r_[line, zeros, line], np.r_[zeros, line, line])


COLUMN, ROW = dense(ELEMENTS, 1), dense(1, ELEMENTS)
TALL, WIDE, BLOCK = dense(ELEMENTS // 2, 2), dense(2, ELEMENTS // 2), dense(SIDE, ELEMENTS // SIDE)
SQUARE = dense(SIDE, SIDE)
SPARSE, OTHER_SPARSE = sparse(SIDE, SIDE, 1_400_000), sparse(SIDE, SIDE, 300_000, seed=1)
SPARSE_TALL, SPARSE_WIDE = sparse(ELEMENTS // 2, 4, 2**19), sparse(4, ELEMENTS // 2, 2**19)
STAR = Input("one full row and column", _star)
"""Its square is full."""
TEXT = Input("long text", lambda: "abcdefg " * ELEMENTS)
MATRICES = Input("list", lambda: ListValue(tuple(_rng().random((512, 128)) for _ in range(40))))
TEXTS = Input("list of texts", lambda: ListValue(("abcdefgh" * 2**15,) * 60))


def frame(name, **columns):
    return Input(name, lambda: pa.table({key: make() for key, make in columns.items()}))


def _words(rows, count, width=8):
    return pa.array([f"w{k}".ljust(width, "x") for k in _rng().integers(0, count, rows)])


FRAME_ROWS = 2**18
MIXED = frame(
    "mixed frame",
    id=lambda: np.arange(FRAME_ROWS),
    x=lambda: _rng().random(FRAME_ROWS).round(3),
    word=lambda: _words(FRAME_ROWS, 100, 40),
)
DISTINCT = frame("distinct frame", word=lambda: _words(FRAME_ROWS // 2, 2**40, 40))
NUMBERS = frame("number frame", x=lambda: _rng().random(FRAME_ROWS // 2))
DIGITS = frame("digit frame", x=lambda: pa.array(np.arange(FRAME_ROWS // 2)).cast(pa.string()))
LONG_FRAME = frame("long frame", x=lambda: _rng().random(ELEMENTS), y=lambda: np.arange(ELEMENTS))
DOCUMENTS = frame(
    "documents",
    id=lambda: np.arange(1000),
    text=lambda: [" ".join(f"w{k}" for k in range(at, at + 150)) for at in range(1000)],
)
WIDE_FRAME = Input("wide frame", lambda: pa.table({f"c{k}": [k + 0.5, 1.0] for k in range(10_000)}))


def row_of(*texts):
    return frame(
        f"row {','.join(texts)}"[:30], **{f"c{k}": (lambda x=x: [x]) for k, x in enumerate(texts)}
    )
