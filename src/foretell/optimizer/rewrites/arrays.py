"""Rules for steps on arrays that have no form on matrices."""

from __future__ import annotations

import math

from foretell.ir.hops import Hop
from foretell.ops.core import keys
from foretell.ops.core.conversions import AS_ARRAY, CAST, PACKED
from foretell.ops.core.indexing import GATHER, VIEW
from foretell.ops.core.products import BLAS_DTYPES, MATMUL
from foretell.ops.core.searching import BINCOUNT, HISTOGRAM
from foretell.ops.core.shapes import RESHAPE, TRANSPOSE
from foretell.optimizer.fusion.arrays.candidates import is_small_product
from foretell.optimizer.fusion.dense.candidates import is_skinny
from foretell.optimizer.rewrites.rule import Match, rule

_MOST_OF_FEW_ROWS = 16
_FEWEST_BYTES_OF_A_LARGE_FACTOR = 2**23
_FEWEST_VALUES_FOR_A_KERNEL = 2**16
_MOST_BINS = 2**16 - 1


@rule(
    "stack-as-one-product",
    MATMUL.name,
    reassociates=True,
    gives="one product, of all the rows of the stack",
)
def stack_as_one_product(here: Match, left: Hop, right: Hop) -> Hop | None:
    """BLAS then reads the matrix once, and not once for each member of the stack."""
    stack, matrix, result = (x.info.lengths for x in (left, right, here.hop))
    if not (stack and matrix and result and left.info.packed and left.info.dtype in BLAS_DTYPES):
        return None
    if len(matrix) > 2 or math.prod(stack[:-2]) < 2 or matrix[1] < 2 or not left.info.elements:
        return None
    rows = here(RESHAPE.name, left, math.prod(stack[:-1]), stack[-1])
    product = here(MATMUL.name, rows, right)
    return None if is_small_product(product) else here(RESHAPE.name, product, *result)


@rule(
    "few-rows-as-total",
    MATMUL.name,
    reassociates=True,
    for_kernels=True,
    gives="one pass over the rows of the large factor",
)
def few_rows_as_total(here: Match, left: Hop, right: Hop) -> Hop | None:
    """For a few rows times a large matrix, BLAS spends most of its time copying that matrix."""
    few, large = left.info.lengths, right.info.lengths
    if not (few and large and len(few) == len(large) == 2):
        return None
    if not (left.info.packed and right.info.packed):
        return None
    if right.info.bytes < _FEWEST_BYTES_OF_A_LARGE_FACTOR or right.info.dtype[0] != "f":
        return None
    is_few = 1 < few[0] <= _MOST_OF_FEW_ROWS < large[1] != large[0]
    if not (is_few and is_skinny(large[1], few[0], is_total=True)):
        return None
    columns = here(PACKED.name, here(TRANSPOSE.name, left, "1,0"))
    total = here(MATMUL.name, here(TRANSPOSE.name, right, "1,0"), columns)
    return here(PACKED.name, here(TRANSPOSE.name, total, "1,0"))


@rule(
    "histogram-as-count",
    HISTOGRAM.name,
    reassociates=True,
    for_kernels=True,
    gives="a kernel that finds the bins, and a count",
)
def histogram_as_count(here: Match, x: Hop, weights: Hop, edges: Hop, is_even: Hop) -> Hop | None:
    """Values outside the edges go to a spare bin. Histograms of the same values share the bins."""
    count = here.hop.info.rows.exact
    if not (is_even.payload and count and count <= _MOST_BINS and edges.info.dtype == "float64"):
        return None
    if (x.info.rows.exact or 0) < _FEWEST_VALUES_FOR_A_KERNEL:
        return None
    if not (weights.info.is_absent or weights.info.dtype == "float64"):
        return None
    values = x if x.info.dtype == "float64" else here(CAST.name, x, "float64")
    counts = here(BINCOUNT.name, _even_bins(here, values, edges, count), weights, count + 1)
    return here(VIEW.name, counts, keys.WINDOW, 0, count)


def _even_bins(here: Match, values: Hop, edges: Hop, count: int) -> Hop:
    """As in NumPy, the quotient gives a bin, and its edges may move a value to the next."""

    def number(value: int, dtype: str = "int64") -> Hop:
        return here(AS_ARRAY.name, value, 0, dtype)

    def edge(position: Hop) -> Hop:
        return here(GATHER.name, edges, keys.POSITIONS, position)

    first, last = (here(VIEW.name, edges, keys.POSITION, at) for at in (0, count))
    ends = here("np.greater_equal", values, first), here("np.less_equal", values, last)
    is_within = here("np.logical_and", *ends)
    inside = here("np.where", is_within, values, first)
    share = here("np.divide", here("np.subtract", inside, first), here("np.subtract", last, first))
    guess = here(CAST.name, here("np.multiply", share, number(count, "float64")), "int64")
    guess = here("np.minimum", guess, number(count - 1))
    is_below = here("np.less", inside, edge(guess))
    is_above = here("np.greater_equal", inside, edge(here("np.add", guess, number(1))))
    found = here("np.add", here("np.subtract", guess, is_below), is_above)
    bins = here("np.where", is_within, here("np.minimum", found, number(count - 1)), number(count))
    return here(CAST.name, bins, "uint16")
