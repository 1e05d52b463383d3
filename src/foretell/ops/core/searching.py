"""Operators that find, look up and count elements."""

from __future__ import annotations

import math
from typing import Any

from foretell.errors import ShapeError
from foretell.ir.info import DTYPE_BYTES, Info, array_info, results_info
from foretell.ir.sizes import Size
from foretell.ops.core.elementwise import UFUNCS
from foretell.ops.core.family import ARRAY, X, array_operator, count_of, dims_of, requested_dims
from foretell.ops.core.ordering import POSITION_BYTES, sorting_steps
from foretell.ops.core.sharing import ELEMENTS_IN_A_PIECE, axis_to_share, shared_if
from foretell.ops.operator import Operator
from foretell.ops.parameters import FLAG, WHOLE, Parameter
from foretell.ops.partition import Partition, by_first_operand_if
from foretell.ops.work import Pace, Work
from foretell.support.lazy import np

TABLE = Parameter("table", ARRAY)
_STEPS_TO_FIND_AN_EVEN_BIN = 6
_COUNTED_AT_ONCE = 2**16
_IF_THE_TABLE_IS_SHORT = by_first_operand_if(lambda _, table, *__: table.elements <= 2**15)
"""Each block may sort or convert the table again, and has little memory for that."""


def _copied_bytes(x: Info, dtype: str) -> float:
    """The bytes that NumPy copies to make the array contiguous and of that dtype."""
    return 0.0 if x.packed and x.dtype == dtype else x.elements * DTYPE_BYTES[dtype]


def _across_the_sought(sought: Info, table: Info, *_: Info) -> int | None:
    """The axis to split among threads, or None if each piece would convert a long table again."""
    copied = _copied_bytes(table, np.promote_types(sought.dtype, table.dtype).name)
    return axis_to_share(sought) if copied <= ELEMENTS_IN_A_PIECE else None


def _searching_cost(result: Info, sought: Info, table: Info, _: Info) -> Work:
    dtype = np.promote_types(sought.dtype, table.dtype).name
    scratch = _copied_bytes(sought, dtype) + _copied_bytes(table, dtype)
    steps = sought.elements * math.log2(table.elements + 2)
    work = Work(steps, sought.bytes + result.bytes + 2 * scratch, scratch, Pace.IRREGULAR)
    return shared_if(_across_the_sought(sought, table), work)


SEARCHSORTED = array_operator(
    "np.searchsorted",
    None,
    (X, TABLE, Parameter("after", FLAG)),
    lambda sought, *_: array_info(dims_of(sought), "int64", packed=True),
    lambda sought, table, after: np.searchsorted(table, sought, "right" if after else "left"),
    _searching_cost,
    shared_axis=_across_the_sought,
    partition=_IF_THE_TABLE_IS_SHORT,
    fills_dense=True,
)


def _membership_cost(result: Info, sought: Info, table: Info) -> Work:
    """NumPy compares with each entry of a short table. Otherwise it sorts both arrays together,
    unless they are integers in a range small enough for a lookup table."""
    elements, size = (
        sought.elements + table.elements,
        np.promote_types(sought.dtype, table.dtype).itemsize,
    )
    are_whole = all(np.dtype(x.dtype).kind in "biu" for x in (sought, table))
    sorted_together = elements * (3 * size + 4 * POSITION_BYTES + 4)
    if are_whole:
        scratch: float = elements * (size + 2 * POSITION_BYTES + 4)
        work = Work(4 * elements, 3 * scratch, scratch, Pace.IRREGULAR)
        return work._replace(rare_scratch=sorted_together - scratch)
    if table.elements < 10 * sought.elements**0.145:
        scratch = result.bytes + _copied_bytes(sought, sought.dtype)
        return Work(
            sought.elements * table.elements, table.elements * (sought.bytes + scratch), scratch
        )
    return Work(
        elements * math.log2(elements + 2), 2 * sorted_together, sorted_together, Pace.IRREGULAR
    )


ISIN = array_operator(
    "np.isin",
    None,
    (X, TABLE),
    lambda sought, _: array_info(dims_of(sought), "bool", packed=True),
    lambda sought, table: np.isin(sought, table),
    _membership_cost,
    partition=_IF_THE_TABLE_IS_SHORT,
)


def _nonzero(x: Any) -> Any:
    return np.stack(x.nonzero()) if x.ndim > 1 else x.nonzero()[0][None]


def _nonzero_rule(x: Info) -> Info:
    return array_info((len(dims_of(x)), count_of(dims_of(x)).or_fewer()), "int64")


def _nonzero_cost(result: Info, x: Info) -> Work:
    has_axes = len(dims_of(x)) > 1
    steps = x.elements * (2 if x.dtype == "bool" and not has_axes else 12)
    return Work(steps, 2 * x.bytes + result.bytes * (1 + 2 * has_axes), result.bytes * has_axes)


NONZERO = array_operator(
    "np.nonzero", None, (X,), _nonzero_rule, _nonzero, _nonzero_cost, sized_by_data=True
)
"""Takes an array of rank 1 or more, and gives a row of positions for each axis."""


def _distinct(name: str, *extras: str) -> Operator:
    """A form of `np.unique`, on the elements of a vector or on the slices along the first axis."""

    def rule(x: Info, _: Info) -> Info:
        count, *others = dims_of(x)
        found = Size(min(count.low, 1), count.high)
        values = array_info((found, *others), x.dtype)
        more = [array_info([count if y == "inverse" else found], "int64") for y in extras]
        return results_info(values, *more) if more else values

    def kernel(x: Any, equal_nan: bool) -> Any:
        wanted: Any = {f"return_{extra}": True for extra in extras}
        found = np.unique(x, axis=0 if x.ndim > 1 else None, equal_nan=equal_nan, **wanted)
        return (found[0], *[y.reshape(-1) for y in found[1:]]) if extras else found

    def cost(_: Info, x: Info, __: Info) -> Work:
        count, has_slices = dims_of(x)[0].high or 0, len(dims_of(x)) > 1
        steps = sorting_steps(x, count, is_stable="index" in extras or has_slices)
        scratch = x.bytes * (2 + has_slices) + count * (2 + POSITION_BYTES * (len(extras) + 1))
        work = Work(steps, 4 * x.bytes + scratch, scratch, Pace.IRREGULAR)
        # NumPy may use a hash table for values alone, which is large if most of them differ.
        return work._replace(rare_scratch=0 if extras else count * (48 + x.element_bytes))

    parameters = X, Parameter("equal_nan", FLAG)
    results = 1 + len(extras)
    return array_operator(
        name, None, parameters, rule, kernel, cost, results=results, sized_by_data=True
    )


UNIQUE = _distinct("np.unique")
UNIQUE_COUNTS = _distinct("np.unique_counts", "counts")
UNIQUE_INVERSE = _distinct("np.unique_inverse", "inverse", "counts")
UNIQUE_ALL = _distinct("np.unique_all", "index", "inverse", "counts")


def _bincount_rule(bins: Info, weights: Info, length: Info) -> Info:
    dtype = "int64" if weights.is_absent else "float64"
    return array_info(requested_dims([length]), dtype, packed=True)


def _bincount(bins: Any, weights: Any, length: int) -> Any:
    """Counts in pieces, so that each is checked and converted while it is in the cache."""
    if weights is not None and len(weights) != len(bins):
        raise ShapeError("bincount needs as many weights as values")
    counts = np.zeros(int(length), np.int64 if weights is None else np.float64)
    for start in range(0, len(bins), _COUNTED_AT_ONCE):
        part = slice(start, start + _COUNTED_AT_ONCE)
        positions = bins[part].astype(np.int64, copy=False)
        if positions.view(np.uint64).max() >= len(counts):
            raise ShapeError(f"a value is negative, or lies beyond the {length} bins of bincount")
        terms = 1 if weights is None else weights[part].astype(np.float64, copy=False)
        np.add.at(counts, positions, terms)
    return counts


def _bincount_partition(_: Info, weights: Info, __: Info) -> Partition:
    return Partition((True, weights.is_array, False), (UFUNCS["add"].name,), may_fail=True)


def _bincount_cost(result: Info, bins: Info, weights: Info, _: Info) -> Work:
    scratch = min(bins.elements, _COUNTED_AT_ONCE) * 4 * POSITION_BYTES
    return Work(bins.elements, bins.bytes + weights.bytes + result.bytes, scratch, Pace.IRREGULAR)


BINCOUNT = array_operator(
    "np.bincount",
    None,
    (X, Parameter("weights", ARRAY, None), Parameter("length", WHOLE)),
    _bincount_rule,
    _bincount,
    _bincount_cost,
    partition=_bincount_partition,
)


def _histogram(x: Any, weights: Any, edges: Any, is_even: bool) -> Any:
    evenly = len(edges) - 1, (edges[0], edges[-1])
    if is_even and np.array_equal(np.histogram_bin_edges(x[:0], *evenly), edges):
        return np.histogram(x, *evenly, weights=weights)[0]  # even bins need no search
    if weights is None or not is_even:
        return np.histogram(x, edges, weights=weights)[0]
    # With even bins, NumPy sums each bin separately, and not from a running total. So does this.
    sums = np.zeros(len(edges) + 1)
    for start in range(0, len(x), _COUNTED_AT_ONCE):
        part = slice(start, start + _COUNTED_AT_ONCE)
        bins = np.searchsorted(edges, x[part], "right") - (x[part] == edges[-1])
        sums += np.bincount(bins, weights[part], len(sums))
    return sums[1:-1].astype(weights.dtype)


def _histogram_rule(x: Info, weights: Info, edges: Info, _: Info) -> Info:
    low, high = dims_of(edges)[0]
    count = Size(max(low - 1, 0), high and high - 1)
    return array_info([count], "int64" if weights.is_absent else weights.dtype, packed=True)


def _histogram_cost(result: Info, x: Info, weights: Info, edges: Info, is_even: Info) -> Work:
    """For uneven bins, NumPy makes the arrays contiguous, and sorts them in pieces."""
    arrays, piece = [y for y in (x, weights) if y.is_array], min(x.elements, _COUNTED_AT_ONCE)
    steps = sorting_steps(x, piece) * (1 if weights.is_absent else 4)
    steps = _STEPS_TO_FIND_AN_EVEN_BIN * x.elements if is_even.value else steps
    scratch = sum(_copied_bytes(y, y.dtype) for y in arrays) + 48 * piece + 40 * edges.elements
    return Work(steps, sum(y.bytes for y in arrays) + 2 * scratch, scratch, Pace.IRREGULAR)


HISTOGRAM = array_operator(
    "np.histogram",
    None,
    (X, Parameter("weights", ARRAY, None), Parameter("edges", ARRAY), Parameter("even", FLAG)),
    _histogram_rule,
    _histogram,
    _histogram_cost,
    partition=lambda _, weights, *__: Partition(
        (True, weights.is_array, False, False), (UFUNCS["add"].name,), may_fail=True
    ),
)
"""Takes vectors. The last bin includes its upper edge."""
