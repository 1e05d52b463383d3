"""The steps on dense arrays that can become operators on matrices too.

They form regions, which are joined through steps whose operators give exactly NumPy's results.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence

from foretell import catalog
from foretell.ir.hops import VARIABLE, Hop
from foretell.ops.core import keys
from foretell.ops.core.family import axes_in, dims_of
from foretell.ops.planning.matrix_forms import MATRIX_FORMS
from foretell.ops.roles import Role
from foretell.optimizer.matrices import patterns
from foretell.optimizer.matrices.arithmetic import loop_of, translation_of
from foretell.optimizer.matrices.moving import RANGES, is_line
from foretell.optimizer.matrices.picker import DOUBLES, may_be_a_matrix, rank_of
from foretell.optimizer.roles import role_of
from foretell.runtime.native_loops import MOST_ELEMENTS

_GENERATING = (Role.ELEMENTWISE, Role.CAST, Role.RESHAPE)


def joined(hops: Sequence[Hop], sources: Container[Hop], *, thin: bool) -> Iterator[set[Hop]]:
    """The regions. `sources` are matrices already. For `thin` data, that is sparse or federated,
    diagonal and filled matrices join in. Otherwise a kernel on arrays never stores those."""
    members: set[Hop] = set()
    generated: set[Hop] = set()
    for hop in hops:
        if hop in sources or (thin and (patterns.is_diagonal(hop) or patterns.is_filled(hop))):
            members.add(hop)
        elif not thin and _is_generated(hop, generated):
            generated.add(hop)
        elif not thin and _changes_size(hop):
            pass
        elif _is_exact(hop, members, sources) and not _meets(hop, generated):
            members.add(hop)
    neighbours: dict[Hop, list[Hop]] = {x: [] for x in members}
    for hop in reversed(hops):
        # A mask that only arrays read would take eight times its size for nothing.
        if hop in members and (hop.info.dtype != "bool" or neighbours[hop] or hop in sources):
            for operand in hop.inputs:
                if operand in members and operand.info.dims:
                    neighbours[hop].append(operand)
                    neighbours[operand].append(hop)
    while members:
        region = {members.pop()}
        pending = [*region]
        while pending:
            new = [x for x in neighbours[pending.pop()] if x not in region]
            region.update(new)
            pending += new
        members -= region
        yield region


def _changes_size(hop: Hop) -> bool:
    """Whether a size is bounded but varies. No rewrite can be priced, and a matrix needs a copy."""
    return any(x.info.dims and x.info.is_bounded and not x.info.shape for x in (hop, *hop.inputs))


def _is_generated(hop: Hop, generated: Container[Hop]) -> bool:
    """Whether a hop is computed from positions and numbers alone."""
    role = role_of(hop)
    if role is Role.POSITIONS or patterns.is_filled(hop):
        return True
    arrays = [x for x in hop.inputs if x.info.dims]
    return role in _GENERATING and bool(arrays) and all(x in generated for x in arrays)


def _meets(hop: Hop, generated: Container[Hop]) -> bool:
    tables = [x for x in hop.inputs if x in generated and not is_line(x.info)]
    return bool(tables) and role_of(hop) is not Role.MATMUL


def _is_exact(hop: Hop, members: Container[Hop], sources: Container[Hop]) -> bool:
    arrays = [x for x in hop.inputs if x.info.is_array]
    infos = [x.info for x in (hop, *arrays)]
    if not (arrays and all(may_be_a_matrix(x) and 0 not in (x.lengths or ()) for x in infos)):
        return False
    role, first = role_of(hop), arrays[0]
    if role is Role.ELEMENTWISE:
        others = [x.info for x in hop.inputs if x not in members and x.info.dtype != "float64"]
        return bool(hop.info.dims) and all(map(is_line, others)) and is_exact_function(hop)
    if first.info.dtype != "float64" and not (first in members and first.info.dtype == "bool"):
        return False
    if role is Role.REDUCE:
        return _is_exact_reduction(hop)
    if role is Role.MATMUL:  # BLAS reads a factor with gaps where it lies
        return hop.info.dtype == "float64" and not any(
            _has_gaps(x, sources) and x.info.elements > hop.info.elements for x in arrays
        )
    if role is Role.VIEW:
        is_worth_it = first in members or not (hop.info.packed or is_line(hop.info))
        is_range = RANGES.issuperset(hop.inputs[1].info.value) and bool(first.info.dims)
        is_fixed = all(x.info.value is not None for x in hop.inputs[2:])
        if not is_fixed and keys.POSITION in hop.inputs[1].info.value:  # native loops lack its form
            is_worth_it = role_of(first) is Role.MATMUL and is_large(first)
        return is_range and is_worth_it and not _has_gaps(first, sources)
    if role is Role.RESHAPE:
        return bool(first.info.dims) and is_line(first.info) and is_line(hop.info)
    if role is Role.BY_MATRIX:
        return hop.op in MATRIX_FORMS
    is_plain = role is Role.TRANSPOSE or (role is Role.CAST and bool(hop.info.dims))
    return (is_plain and hop.info.dtype in DOUBLES) or patterns.takes_diagonal(hop)


def _has_gaps(hop: Hop, sources: Container[Hop]) -> bool:
    """Whether a hop is a variable, or a view of one, that would be copied to make a matrix."""
    while role_of(hop) in (Role.TRANSPOSE, Role.VIEW):
        hop = hop.inputs[0]
    is_plain = hop.info.packed or hop in sources or is_line(hop.info)
    return hop.op == VARIABLE and not is_plain


def is_exact_function(hop: Hop) -> bool:
    """Whether a hop's matrix operator can be fused, and keeps the sign of a zero."""
    function, translation = patterns.function_of(hop), translation_of(hop)
    if translation is None or not {hop.info.dtype, *loop_of(hop)} <= {*DOUBLES}:
        return False
    numbers = [patterns.constant_of(x) for x in hop.inputs]
    if function == "power":
        return numbers[1] is not None and numbers[1] % 2 != 1 and numbers[1] != 0.5
    if (function == "add" and 0 in numbers) or (function in ("floor", "ceil") and not rank_of(hop)):
        return False
    return not isinstance(translation, str) or catalog.operator(translation).fusion is not None


def _is_exact_reduction(hop: Hop) -> bool:
    """Whether DML's reduction equals NumPy's. DML's extreme of a whole matrix is never -0.0."""
    array, function, axes = hop.inputs[:3]
    reduced = [dims_of(array.info)[at] for at in axes_in(axes.info.value)]
    if function.info.value == "add":
        return bool(reduced) and hop.info.dtype in ("float64", "int64")
    is_by_line = len(reduced) == 1 and rank_of(array) == 2 and reduced[0].low > 0
    return function.info.value in ("minimum", "maximum") and is_by_line


def is_large(product: Hop) -> bool:
    return (
        rank_of(product) == 2
        and not is_line(product.info)
        and product.info.elements > MOST_ELEMENTS
    )
