"""Products inside a kernel, of which one side is a vector or a small matrix."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from foretell.backends.cuda.row_code import RowCode, Slots
from foretell.backends.cuda.tiling import THREADS


class Factor(NamedTuple):
    slots: Slots
    width: int


def by_vector(code: RowCode, left: Factor, vector: Slots) -> Slots:
    """A row times a column, or one cell times a row."""
    if left.width == 1:
        return [code.define(f"{left.slots[0]} * {x}") for x in vector]
    cells = code.padded(left.slots, left.width, 0.0)
    return [code.across("Sum", _dot(code, cells, vector), left.width)]


def by_matrix(code: RowCode, left: Factor, pointer: str, width: int, is_transposed: bool) -> Slots:
    """The longer side stays spread over the lanes, so that they exchange only the shorter."""
    tiling, depth = code.tiling, left.width
    steps = (1, depth) if is_transposed else (width, 1)
    if width > depth:
        factor = _staged(code, pointer, (depth, width), steps)
        cells = code.everywhere(left.slots, depth)
        return [_dot(code, cells, [x[slot] for x in factor]) for slot in range(tiling.slots(width))]
    factor = _staged(code, pointer, (width, depth), steps[::-1])
    cells, lanes = code.padded(left.slots, depth, 0.0), tiling.lanes
    return [
        _scattered_sums(code, [_dot(code, cells, x) for x in factor[first : first + lanes]])
        for first in range(0, width, lanes)
    ]


def transposed(code: RowCode, left: Factor, right: Factor, first_part: int) -> None:
    """Adds one row's outer product to a total."""
    spread, other = (left, right) if left.width >= right.width else (right, left)
    for at, cell in enumerate(code.everywhere(other.slots, other.width)):
        for slot, own in enumerate(spread.slots):
            total = code.accumulator(0.0, f"fma({own}, {cell}, {{}})")
            column = code.column(slot, spread.width)
            row, col = (column, at) if spread is left else (at, column)
            place = f"{first_part} + {row} * {right.width}LL + {col}"
            code.give(total, "Sum", place, code.owns(slot, spread.width))


def _dot(code: RowCode, left: Sequence[str], right: Sequence[str]) -> str:
    total = code.define(f"{left[0]} * {right[0]}")
    for x, y in zip(left[1:], right[1:], strict=True):
        total = code.define(f"fma({x}, {y}, {total})")
    return total


def _staged(
    code: RowCode, pointer: str, shape: tuple[int, int], steps: Sequence[int]
) -> list[Slots]:
    """Copies a small matrix into shared memory, and gives the slots of each of its lines."""
    (lines, length), lanes, name = shape, code.tiling.lanes, f"factor{len(code.before)}"
    slots = code.tiling.slots(length)
    pitch = slots * lanes
    cell = f"{pointer}[at / {pitch} * {steps[0]} + at % {pitch} * {steps[1]}]"
    code.before += [
        f"__shared__ double {name}[{lines * pitch}];",
        f"for (int at = threadIdx.x; at < {lines * pitch}; at += {THREADS})",
        f"  {name}[at] = at % {pitch} < {length} ? {cell} : 0.0;",
        "__syncthreads();",
    ]
    return [
        [f"{name}[lane + {line * pitch + slot * lanes}]" for slot in range(slots)]
        for line in range(lines)
    ]


def _scattered_sums(code: RowCode, terms: list[str]) -> str:
    """Sums each term over the lanes, and leaves the sum of term l in lane l."""
    half = code.tiling.lanes // 2
    while half:
        halved = []
        for at, kept in enumerate(terms[:half]):
            sent = kept
            if at + half < len(terms):
                pair = kept, terms[at + half]
                kept = code.define(f"lane & {half} ? {pair[1]} : {pair[0]}")
                sent = code.define(f"lane & {half} ? {pair[0]} : {pair[1]}")
            halved.append(code.define(f"{kept} + __shfl_xor_sync(0xffffffff, {sent}, {half})"))
        terms, half = halved, half // 2
    return terms[0]
