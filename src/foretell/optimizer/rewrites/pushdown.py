"""Rules that compute only the part of a matrix that is used."""

from __future__ import annotations

from foretell import catalog
from foretell.ir.hops import LEAVES, Hop
from foretell.ir.spans import Origin
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.matrices.elementwise import DIVISIONS
from foretell.optimizer.rewrites.accuracy import (
    SUMS_AND_MEANS,
    has_no_infinite_operand,
    is_finite,
    keeps_digits,
    magnifies_no_underflow,
    stays_in_range,
)
from foretell.optimizer.rewrites.products import matrix_and_small
from foretell.optimizer.rewrites.rule import Match, is_product, is_transpose, rule

_MOST_ELEMENTS_SUMMED_EXACTLY = 2**25
"""Both factors must be in memory."""
_LEAST_SAVING = 16


@rule(
    "aggregate-of-product",
    *SUMS_AND_MEANS,
    reassociates=True,
    by_cost=True,
    checked=True,
    gives="the reduction first, and then a smaller product",
)
def aggregate_of_product(here: Match, product: Hop) -> Hop | None:
    """rowSums(A %*% B) is A %*% rowSums(B), and likewise for the other sums and means."""
    if not is_product(product):
        return None
    op, (left, right) = here.hop.op, product.inputs
    kind = "Means" if op.lower().endswith(("mean", "means")) else "Sums"
    if not op.startswith("row"):
        left = here.checked(keeps_digits, here(f"col{kind}", left))
    if not op.startswith("col"):
        right = here.checked(keeps_digits, here(f"row{kind}", right))
    smaller = here.checked(keeps_digits, here("%*%", left, right))
    return here("as.scalar", smaller) if here.hop.info.is_scalar else smaller


@rule(
    "exact-sum-of-product",
    "sum",
    "mean",
    reassociates=True,
    by_cost=True,
    gives="exact sums of the factors, and no product",
)
def exact_sum_of_product(here: Match, product: Hop) -> Hop | None:
    """For the fallback of the rule above, which is quicker but fails its check on centred data."""
    if not is_product(product) or any(x.info.sparse or x.info.spread for x in product.inputs):
        return None
    left, right = product.inputs
    factors = left.info.elements + right.info.elements
    if factors > _MOST_ELEMENTS_SUMMED_EXACTLY or product.info.elements < _LEAST_SAVING * factors:
        return None
    total = here("<product-sum>", left, here.transposed(right))
    return total if here.hop.op == "sum" else here("/", total, float(product.info.elements))


@rule(
    "shift-outside-aggregate",
    *SUMS_AND_MEANS,
    reassociates=True,
    by_cost=True,
    checked=True,
    gives="a sum over the stored entries, with a share for the zeros",
)
def shift_outside_aggregate(here: Match, elements: Hop) -> Hop | None:
    """sum((S - colMeans(S)) ^ 2) is a sum over the entries of a sparse S, plus its zeros' share.

    The shifted matrix may be scaled too, along the same lines.
    """
    function = elements.op if elements.op in ("<square>", "abs") else None
    scaled = elements.inputs[0] if function else elements
    is_scaled = scaled.op in ("*", *DIVISIONS)
    shifted, *scale = (is_scaled and matrix_and_small(scaled, scaled.op == "*")) or (scaled,)
    parts = matrix_and_small(shifted, shifted.op == "+") if shifted.op in ("+", "-") else None
    if parts is None or not parts[0].info.sparse:
        return None
    op, (matrix, shift) = here.hop.op, parts
    vectors = [x.info for x in (shift, *scale)]
    by_row = op.startswith("row") or (
        here.hop.info.is_scalar and any(x.max_rows > 1 for x in vectors)
    )
    if any((x.max_cols if by_row else x.max_rows) > 1 for x in vectors):
        return None
    sums, length = (
        ("rowSums", matrix.info.max_cols) if by_row else ("colSums", matrix.info.max_rows)
    )
    stored = here("!=", matrix, 0)
    entries = here(shifted.op, matrix, here("*", stored, shift))
    at_a_zero = here(shifted.op, 0.0, shift)
    if function is not None:
        entries, at_a_zero = here(function, entries), here(function, at_a_zero)
    zeros = here("*", here("-", length, here(sums, stored)), at_a_zero)
    lines = here("+", here(sums, entries), here.checked(has_no_infinite_operand, zeros))
    for factor in scale * (2 if function == "<square>" else 1):
        lines = here(scaled.op, lines, here("abs", factor) if function else factor)
        here.checked(stays_in_range, here.checked(magnifies_no_underflow, lines))
    if op.lower().endswith(("mean", "means")):
        lines = here("/", lines, length)
    return here(op, lines) if here.hop.info.is_scalar else lines


@rule(
    "diagonal-of-product",
    "trace",
    "diag",
    reassociates=True,
    by_cost=True,
    checked=True,
    gives="the diagonal alone, with no full product",
)
def diagonal_of_product(here: Match, product: Hop) -> Hop | None:
    """diag(A %*% B) is rowSums(A * t(B)), and trace its sum."""
    if not is_product(product) or product.info.max_rows != product.info.max_cols:
        return None
    if here.hop.op == "diag" and here.is_pinned(product):
        return None
    left, right = product.inputs
    if is_transpose(left):
        sums = here("t", here("colSums", here("*", left.inputs[0], right)))
    else:
        sums = here("rowSums", here("*", left, here.transposed(right)))
    return _part_of(here, product, here("sum", sums) if here.hop.op == "trace" else sums)


@rule(
    "index-of-product",
    "<index>",
    reassociates=True,
    by_cost=True,
    checked=True,
    gives="the product of just the rows and columns needed",
)
def index_of_product(here: Match, product: Hop, *ranges: Hop) -> Hop | None:
    """(A %*% B)[i, j] is A[i, ] %*% B[, j]."""
    if not is_product(product) or here.is_pinned(product):
        return None
    left = _slice(here, product, 0, ranges, rows=True, cols=False)
    right = _slice(here, product, 1, ranges, rows=False, cols=True)
    return _part_of(here, product, here("%*%", left, right))


def _part_of(here: Match, product: Hop, part: Hop) -> Hop:
    """Checks part of a sparse product, where an unstored zero may now meet NaN or Inf."""
    return here.checked(is_finite, part) if any(x.info.sparse for x in product.inputs) else part


@rule(
    "index-of-cells", "<index>", by_cost=True, gives="the indexing first, and then less arithmetic"
)
def index_of_elements(here: Match, whole: Hop, *ranges: Hop) -> Hop | None:
    """(X * Y)[i, ] is X[i, ] * Y[i, ], for any elementwise operator."""
    if not _is_elementwise(whole) or here.is_pinned(whole):
        return None
    operands = [
        _slice(
            here,
            whole,
            at,
            ranges,
            rows=x.info.rows == whole.info.rows,
            cols=x.info.cols == whole.info.cols,
        )
        for at, x in enumerate(whole.inputs)
    ]
    return here(whole.op, *operands)


@rule(
    "diagonal-of-cells",
    "trace",
    "diag",
    by_cost=True,
    gives="the diagonal first, and then less arithmetic",
)
def diagonal_of_elements(here: Match, whole: Hop) -> Hop | None:
    """diag(K - t(V) %*% V) is diag(K) - diag(t(V) %*% V), for any elementwise operator."""
    is_ridge = whole.op == "<plus-diagonal>"
    if (
        not (is_ridge or _is_elementwise(whole))
        or not whole.info.max_rows == whole.info.max_cols > 1
    ):
        return None
    if here.hop.op == "diag" and here.is_pinned(whole):
        return None

    def on_the_diagonal(operand: Hop) -> Hop:
        if operand.info.max_cols == 1:
            return operand
        return here.transposed(operand) if operand.info.max_rows == 1 else here("diag", operand)

    diagonal = here("+" if is_ridge else whole.op, *map(on_the_diagonal, whole.inputs))
    return here("sum", diagonal) if here.hop.op == "trace" else diagonal


def _is_elementwise(hop: Hop) -> bool:
    """Whether a hop is elementwise on numbers and on matrices of known shapes."""
    if hop.op in LEAVES or not isinstance(catalog.operator(hop.op).fusion, Elementwise):
        return False
    return all(x.info.is_number or (x.info.is_matrix and x.info.shape) for x in hop.inputs)


@rule("index-of-transpose", "<index>", gives="swapped indices, with no transpose")
def index_of_transpose(here: Match, whole: Hop, *ranges: Hop) -> Hop | None:
    """t(X)[i, j] is t(X[j, i]). The indices must be known, as an error would swap their names."""
    known = all(x.info.is_absent or x.info.value is not None for x in ranges)
    if not (known and is_transpose(whole) and whole.info.shape) or here.is_shared(whole):
        return None
    return here("t", here("<index>", whole.inputs[0], *ranges[2:], *ranges[:2]))


@rule("cell-as-scalar", "as.scalar", gives="one element, read directly")
def element_as_scalar(here: Match, operand: Hop) -> Hop | None:
    """as.scalar(X[i, j]) needs no 1 x 1 matrix."""
    if operand.op != "<index>" or not operand.info.is_matrix:
        return None
    matrix, row, last_row, col, last_col = operand.inputs
    if not (last_row.info.is_absent and last_col.info.is_absent):
        return None
    sides = [(row, matrix.info.rows), (col, matrix.info.cols)]
    if not all(at.info.is_scalar or (at.info.is_absent and size.exact == 1) for at, size in sides):
        return None
    written = operand.origin.operands
    origin = Origin(operand.span, (written[0], written[1], written[3]) if written else ())
    return here(
        "<cell>", matrix, *[1 if at.info.is_absent else at for at, _ in sides], origin=origin
    )


def _slice(
    here: Match, whole: Hop, position: int, ranges: tuple[Hop, ...], *, rows: bool, cols: bool
) -> Hop:
    """An operand of `whole`, sliced as the matched hop slices the rows or columns of `whole`."""
    operand = whole.inputs[position]
    kept = [
        x if wanted else None for x, wanted in zip(ranges, (rows, rows, cols, cols), strict=True)
    ]
    if not operand.info.is_matrix or all(x is None or x.info.is_absent for x in kept):
        return operand
    names = whole.origin.operands
    labels = (names[position] if names else None, *here.hop.origin.operands[1:])
    return here("<index>", operand, *kept, origin=Origin(here.hop.span, labels))
