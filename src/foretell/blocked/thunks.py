"""A thunk is the deferred computation of one block.

A store evaluates it where the data lies, so each can be pickled. Anything that is not one of these
classes evaluates to itself.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, Self, TypeAlias

from foretell.blocked.frames import standalone
from foretell.ops.operator import Context
from foretell.ops.storage import dense, valid_matrix
from foretell.ops.values import ArrayValue, Matrix, Value, is_array, is_dense, is_frame, is_sparse
from foretell.support.lazy import np, pa, sp
from foretell.support.recursion import recursive

Thunk: TypeAlias = Any


class Given(Enum):
    CONTEXT = "the Context of the process that evaluates the thunk"


class Call:
    """A deferred call. Its function must be importable, and must not change its arguments."""

    weight = math.inf
    """The bytes of the widest block that it reads or makes, if that is known."""
    totals_bytes = math.inf
    """The size of its results, if it only reduces and cannot fail, and so may run in any order."""

    def __init__(self, function: Callable[..., Value], *arguments: Thunk) -> None:
        self.function = function
        self.arguments = arguments

    def with_sizes(self, weight: float, totals_bytes: float = math.inf) -> Self:
        """Sets the sizes that let a store run several tasks together."""
        self.weight, self.totals_bytes = weight, totals_bytes
        return self


class Shaped(Call):
    """A task whose one result has a known shape, so that a store need not ask for it."""

    def __init__(self, block: Thunk, shape: tuple[int, ...], dtype: str = "") -> None:
        super().__init__(one_result, Call(compact, block))
        self.shape = shape
        self.dtype = dtype


class Stored:
    """Some rows of a block that a store keeps."""

    def __init__(self, handle: Any, rows: slice) -> None:
        self.handle = handle
        self.rows = rows


class Shared:
    """A value that many tasks need, so that a store may send it once."""

    def __init__(self, value: Value) -> None:
        self.value = value


class Slice:
    """Rows of a matrix, array or frame in this process. Only those rows are sent to a worker."""

    def __init__(self, matrix: Matrix, rows: slice) -> None:
        self.matrix = matrix
        self.rows = rows

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self.matrix[self.rows],)


Fetch = Callable[[Any, slice], Matrix]


@recursive
def evaluate(thunk: Thunk, context: Context, fetch: Fetch) -> Value:
    match thunk:
        case Call():
            return thunk.function(*[evaluate(x, context, fetch) for x in thunk.arguments])
        case Stored():
            return fetch(thunk.handle, thunk.rows)
        case Shared():
            return thunk.value
        case Slice():
            return thunk.matrix[thunk.rows]
    return context if thunk is Given.CONTEXT else thunk


def leaves(thunk: Thunk) -> Iterator[Thunk]:
    pending = [thunk]
    while pending:
        part = pending.pop()
        if isinstance(part, Call):
            pending += part.arguments
        else:
            yield part


def one_result(value: Value) -> tuple[Value]:
    return (value,)


def stacked(*blocks: Matrix) -> Matrix:
    if len(blocks) == 1:
        return blocks[0]
    if is_frame(blocks[0]):
        return pa.concat_tables(blocks)
    if is_array(blocks[0]):
        return ArrayValue(np.concatenate([x.array for x in blocks]))
    if any(map(is_sparse, blocks)):
        return valid_matrix(sp.vstack([sp.csr_array(x) for x in blocks], format="csr"))
    return np.concatenate(blocks)


def to_send(value: Value) -> Value:
    """The value in a form that pickles only its own elements."""
    return standalone(value) if is_frame(value) else value


def copied(block: Value) -> Value:
    return standalone(block) if is_frame(block) else block.copy()


def compact(value: Value) -> Value:
    """Makes a dense matrix contiguous. Only another kernel can read a kernel's strided view."""
    return dense(value) if is_dense(value) else value
