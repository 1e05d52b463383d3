"""Finds kernels that pass once over the rows of their arrays: with skinny products, with totals,
or with vectors that run down short rows.

So `X.T @ (sigmoid(X @ w) - y)` reads X once, where BLAS and other kernels would read it twice.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from foretell.cost.estimates import code_of
from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import Hop
from foretell.ir.info import Info
from foretell.kernels.cplan import Layout
from foretell.kernels.loops import indexes
from foretell.kernels.loops.functions import kind_of
from foretell.kernels.loops.lowering import long_axes
from foretell.kernels.loops.nest import UnfitError
from foretell.kernels.loops.plans import shape_of
from foretell.kernels.loops.rows.planning import expected_row_launch
from foretell.kernels.loops.rows.staging import NEEDING_OTHER_ROWS
from foretell.kernels.work import WIDEST_IN_PLANES
from foretell.ops.roles import Role
from foretell.optimizer.fusion.arrays.candidates import arguments_of, is_free, is_product_for_blas
from foretell.optimizer.fusion.arrays.construction import construct, members_of, needed_by, plan_of
from foretell.optimizer.fusion.dense.candidates import Candidate, is_skinny
from foretell.optimizer.fusion.dense.construction import FusedGroup
from foretell.optimizer.fusion.dense.grouping import groups
from foretell.optimizer.fusion.dense.pricing import FusionPricing
from foretell.optimizer.roles import role_of

_FEWEST_ROWS = 65
"""More than the short side of a skinny matrix."""
_MOST_SHARE_OF_ONE_KERNEL = 0.9
"""Where prices are this close, the kernel whose code serves other shapes too is kept."""


class RowPasses:
    def __init__(
        self,
        block: BasicBlock,
        candidates: Collection[Hop],
        positions: Mapping[Hop, int],
        *,
        reassociates: bool,
    ) -> None:
        self._reassociates = reassociates
        self._block, self._positions = block, positions
        self._order = [x for x in block.hops if x in candidates or is_product_for_blas(x)]
        picked_from = {x.inputs[0] for x in self._order if role_of(x) is Role.GATHER}
        self._free = {x for x in self._order if is_free(x)} - picked_from
        self._assigned = {statement.hop for statement in block.statements}
        self._users: defaultdict[Hop, list[Hop]] = defaultdict(list)
        for hop in block.hops:
            for operand in hop.inputs:
                self._users[operand].append(hop)

    def quicker_than(
        self,
        kernels: Sequence[FusedGroup],
        pricing: FusionPricing,
        fits: Callable[[FusedGroup], bool],
    ) -> list[FusedGroup]:
        """The passes over rows that beat BLAS and the `kernels` that would do their work."""
        if not (heights := {*map(_rows_to_try, self._order)} - {0}):
            return []
        chosen: list[FusedGroup] = []
        makers: dict[Hop, FusedGroup] = {}
        taken: set[Hop] = set()
        prices = [*zip(kernels, _seconds(kernels, pricing), strict=True)]
        for rows in sorted(heights, reverse=True):
            found = {x: y for x in self._order if x not in taken and (y := _candidate(x, rows))}
            built = [self._built(members, rows) for members in groups(self._block.hops, found)]
            offered = [x for x in built if x and _can_run(x)]
            for group, seconds in zip(offered, _seconds(offered, pricing), strict=True):
                replaced = [*_seconds_otherwise(group, prices, pricing)]
                most = sum(replaced) * (_MOST_SHARE_OF_ONE_KERNEL if len(replaced) == 1 else 1)
                is_quicker = seconds < most and fits(group)
                if is_quicker and needed_by(group.operands, makers).isdisjoint(group.outputs):
                    chosen.append(group)
                    makers |= dict.fromkeys(group.outputs, group)
                    taken.update(x for x in group.members if not is_free(x))
        return chosen

    def _built(self, grouped: Sequence[Hop], rows: int) -> FusedGroup | None:
        """The pass for a group. Views and constants join for free, and stay for other readers."""
        working = [x for x in grouped if not is_free(x)]
        is_a_total = any(role_of(x) is Role.MATMUL and rows in _reduced_lengths(x) for x in working)
        if (len(working) < 2 and not is_a_total) or rows not in map(_rows_to_try, working):
            return None
        inside = set(working)
        members = {x for hop in working for x in members_of(hop, self._free)}
        results = {x for x in working if self._is_needed(x, inside)}
        group = construct(members, results, self._positions)
        plan = plan_of(group)._replace(rows=rows, reassociates=self._reassociates)
        group = group._replace(fusion=group.fusion._replace(cplan=plan))
        return group if all(_lies_in_rows(x.info, rows) for x in group.operands) else None

    def _is_needed(self, hop: Hop, inside: Collection[Hop]) -> bool:
        return hop in self._assigned or any(
            self._is_needed(x, inside) if x in self._free else x not in inside
            for x in self._users[hop]
        )


def _reduced_lengths(hop: Hop) -> list[int]:
    if (role := role_of(hop)) not in indexes.REDUCING:
        return []
    shape = shape_of(hop.inputs[0].info)
    return [shape[axis] for axis in indexes.reduced_axes(role, arguments_of(hop))]


def _rows_to_try(hop: Hop) -> int:
    """The number of rows of a product, a total or a reduction along short rows, or else 0."""
    if not (reduced := _reduced_lengths(hop)):
        return 0
    if role_of(hop) is Role.MATMUL:
        rows = max(*reduced, *shape_of(hop.info))
    else:
        rows, *others = long_axes(hop.inputs[0].info) or [0]
        rows *= rows == reduced[0] or math.prod(others) <= WIDEST_IN_PLANES
    return rows * (rows >= _FEWEST_ROWS)


def _candidate(hop: Hop, rows: int) -> Candidate | None:
    role, shapes = role_of(hop), [shape_of(x.info) for x in (hop, *hop.inputs)]
    is_total = rows in _reduced_lengths(hop)
    if role in NEEDING_OTHER_ROWS or any(x.count(rows) > 1 for x in shapes):
        return None
    if role is Role.SAME and not _lies_in_rows(hop.inputs[0].info, rows) and _is_turned(hop):
        return None
    if (rows in shapes[0]) == is_total or (is_total and role is Role.LOCATE):
        return None
    if any(x.info.is_array and kind_of(x.info.dtype) == "c" for x in (hop, *hop.inputs)):
        return None
    if role is Role.MATMUL and len(shapes[0]) == 2:
        small = next(x for x in shapes if rows not in x)
        if min(small) > 1 and not is_skinny(*small, is_total=is_total):
            return None
    layouts = [Layout.ROWS if rows in x else Layout.SHARED for x in shapes[1:]]
    if role is Role.GATHER:  # it may pick any row
        layouts[0] = Layout.SHARED
    return Candidate(rows, Layout.TOTAL if is_total else Layout.ROWS, tuple(layouts))


def _is_turned(copy: Hop) -> bool:
    return role_of(copy.inputs[0]) is Role.TRANSPOSE


def _lies_in_rows(operand: Info, rows: int) -> bool:
    lengths = long_axes(operand)
    return rows not in lengths or len(lengths) == 1 or (operand.packed and lengths[0] == rows)


def _can_run(group: FusedGroup) -> bool:
    try:
        expected_row_launch(plan_of(group))
    except UnfitError:
        return False
    return True


def _seconds(kernels: Sequence[FusedGroup], pricing: FusionPricing) -> list[float]:
    """Each kernel's seconds. Equal code, as in an unrolled loop, shares its compile time."""
    codes = [code_of(plan_of(x)) for x in kernels]
    sharing = Counter(codes)
    pairs = zip(kernels, codes, strict=True)
    return [pricing.fused(x) + pricing.compiling(x) / sharing[code] for x, code in pairs]


def _seconds_otherwise(
    group: FusedGroup, kernels: Sequence[tuple[FusedGroup, float]], pricing: FusionPricing
) -> Iterator[float]:
    """The seconds of each step that the group would replace. Each kernel comes with its seconds."""
    working = {x for x in group.members if not is_free(x)}
    for kernel, seconds in kernels:
        if working.issuperset(kernel.outputs):
            yield min(pricing.apart(kernel.members), seconds)
    alone = working.difference(*[x.members for x, _ in kernels])
    yield from (pricing.apart([x]) for x in group.members if x in alone)
