"""Cuts an array plan into stages, each of which is one nest of loops over a block of rows.

Nodes share a stage if they have the same loops. So a value for each row is computed in vectors
too, and not again for each of its row's elements. A product of matrices is a stage of its own.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from foretell import catalog
from foretell.ir.info import ELEMENT_BYTES
from foretell.kernels.cplan import INPUT, ArrayPlan
from foretell.kernels.loops import indexes
from foretell.kernels.loops.bodies import reduction_function
from foretell.kernels.loops.functions import element_flops, kind_of
from foretell.kernels.loops.nest import UnfitError
from foretell.kernels.loops.plans import role_of, shape_of
from foretell.kernels.work import FLOPS_OF_A_SUMMED_LOG, WIDEST_IN_PLANES, Action, NodeWork
from foretell.ops.roles import Role

VIEW_ROLES = (Role.TRANSPOSE, Role.RESHAPE, Role.BROADCAST, Role.VIEW, Role.SAME)
NEEDING_OTHER_ROWS = (Role.SCAN, *indexes.CHOOSING)
_MOST_FLOPS_RECOMPUTED = 4
_MOST_FLOPS_REPEATED_ALONG_A_ROW = 1
_FLOPS_OF_A_REDUCTION = 2
_FLOPS_OF_A_SEARCH = 5


class Group(NamedTuple):
    """The nodes that one stage computes for others to read."""

    loops: tuple[int, ...]
    """The lengths of the stage's loops, outermost first."""
    members: list[int]
    is_product: bool


class Staging:
    """Assigns a plan's nodes to stages. Raises UnfitError if it cannot be a pass over rows."""

    def __init__(self, plan: ArrayPlan) -> None:
        self.plan, self.rows = plan, plan.rows
        self.order = sorted(self.dependencies(*plan.outputs, whole=True))
        self._check()
        self.totals = [at for at in plan.outputs if self.rows in self.reduced(at)]
        self.groups: list[Group] = []
        self.group_of: dict[int, int] = {}
        """The group that computes a node. Any other node is computed wherever it is read."""
        readers = defaultdict[int, list[int]](list)
        for at in self.order:
            if role_of(plan.nodes[at]) not in VIEW_ROLES:
                for source in {*map(self.source_of, plan.nodes[at].inputs)}:
                    readers[source].append(at)
        for at in self.order:
            if self._needs_a_group(at, readers[at]):
                self._place(at)
        self.passed = {
            source
            for at, home in self.group_of.items()
            for source in self.dependencies(at)
            if self.group_of.get(source, home) != home
        }
        """The nodes that a later stage reads from memory."""
        self.passed.update(filter(self._picks, self.group_of))

    def _check(self) -> None:
        nodes = self.plan.nodes
        for at in self.order:
            is_total = self.rows in self.reduced(at)
            is_unfit = (
                role_of(nodes[at]) in NEEDING_OTHER_ROWS
                or kind_of(nodes[at].info.dtype) == "c"
                or self.loops_of(at).count(self.rows) > 1
                or any(self.rows in self.reduced(x) for x in nodes[at].inputs)
                or (is_total and role_of(nodes[at]) is Role.LOCATE)
                or (at in self.plan.outputs and self.rows not in self.loops_of(at))
            )
            if is_unfit:
                raise UnfitError(at)

    # One node

    def shape(self, at: int) -> tuple[int, ...]:
        return shape_of(self.plan.nodes[at].info)

    def width(self, at: int) -> int:
        """A node's elements in each row, or 0 if it has no rows."""
        return math.prod(self.shape(at)) // self.rows * (self.rows in self.shape(at))

    def reduced(self, at: int) -> tuple[int, ...]:
        """The lengths of the axes that a node reduces."""
        node = self.plan.nodes[at]
        if role_of(node) not in indexes.REDUCING:
            return ()
        axes = indexes.reduced_axes(role_of(node), self.plan.infos_for(node))
        return tuple([self.shape(node.inputs[0])[axis] for axis in axes])

    def is_reduction(self, at: int) -> bool:
        """Whether a node reduces more than one term."""
        return math.prod(self.reduced(at)) > 1

    def goes_row_by_row(self, at: int) -> bool:
        """Whether a total is so wide that its loops should follow the rows in memory."""
        lengths = [x for x in self.shape(at) if x > 1]
        is_long = len(lengths) == 1 and lengths[0] > WIDEST_IN_PLANES
        return is_long and self.reduced(at) == (self.rows,)

    def loops_of(self, at: int) -> tuple[int, ...]:
        """The loop lengths of a node's result and then its reduction, each with the rows first."""
        parts = [[x for x in lengths if x > 1] for lengths in (self.shape(at), self.reduced(at))]
        parts = parts[::-1] if self.goes_row_by_row(at) else parts
        return tuple([x for part in parts for x in sorted(part, key=lambda x: x != self.rows)])

    def is_product(self, at: int) -> bool:
        """Whether a node multiplies two float matrices. With a vector, it is only a reduction."""
        node = self.plan.nodes[at]
        if role_of(node) is not Role.MATMUL or kind_of(node.info.dtype) != "f":
            return False
        return len(self.shape(at)) == 2 and len(self.loops_of(at)) == 3

    def _picks(self, at: int) -> bool:
        """Whether a node is a gather. All of it must be computed, as any index may be an error."""
        return role_of(self.plan.nodes[at]) is Role.GATHER

    def summed_log(self, total: int) -> int | None:
        """The `log` node that a total sums, if that may be computed as the log of a product."""
        node = self.plan.nodes[total]
        if not (
            self.plan.reassociates and role_of(node) is Role.REDUCE and node.info.elements == 1
        ):
            return None
        term = self.plan.nodes[log := node.inputs[0]]
        if role_of(term) is not Role.ELEMENTWISE or log in self.group_of:
            return None
        functions = (
            reduction_function(node.op, self.plan.infos_for(node)),
            catalog.operator(term.op).function,
        )
        is_wide = node.info.dtype == term.info.dtype == "float64"
        return log if is_wide and functions == ("add", "log") else None

    def source_of(self, at: int) -> int:
        """The node that this one is a view of, or else this one."""
        while role_of(self.plan.nodes[at]) in VIEW_ROLES:
            at = self.plan.nodes[at].inputs[0]
        return at

    def dependencies(self, *roots: int, whole: bool = False) -> set[int]:
        """The roots and their dependencies. Unless `whole`, it stops at nodes that have a group."""
        reached, pending = {*roots}, [x for at in roots for x in self.plan.nodes[at].inputs]
        while pending:
            if (at := pending.pop()) not in reached:
                reached.add(at)
                pending += self.plan.nodes[at].inputs if whole or at not in self.group_of else ()
        return reached

    def flops(self, at: int) -> float:
        """A node's flops in each iteration of its loops."""
        node = self.plan.nodes[at]
        if role_of(node) is Role.ELEMENTWISE:
            dtype = self.plan.nodes[node.inputs[-1]].info.dtype
            return element_flops(catalog.operator(node.op).function, dtype)
        is_free = not node.inputs or role_of(node) in VIEW_ROLES
        each = 0 if is_free else _FLOPS_OF_A_REDUCTION if self.reduced(at) else 1
        return each * node.info.element_bytes / ELEMENT_BYTES

    # Groups

    def _needs_a_group(self, at: int, readers: list[int]) -> bool:
        node, loops = self.plan.nodes[at], self.loops_of(at)
        if at in self.plan.outputs:
            return True
        if node.op == INPUT or role_of(node) in VIEW_ROLES or self.rows not in loops:
            return False
        if self.is_reduction(at) or self._picks(at) or any(map(self.is_product, readers)):
            return True
        is_repeated = any(math.prod(self.loops_of(x)) > math.prod(loops) for x in readers)
        if not is_repeated and len(readers) == 1:
            return False
        flops = sum(self.flops(x) for x in self.dependencies(at) if x not in self.group_of)
        return flops > (_MOST_FLOPS_REPEATED_ALONG_A_ROW if is_repeated else _MOST_FLOPS_RECOMPUTED)

    def _place(self, at: int) -> None:
        """Puts a node in the first group that has its loops and follows all its dependencies."""
        own = Group(self.loops_of(at), [], self.is_product(at))
        needed = [x for x in self.dependencies(at) if x in self.group_of]
        first = max([self.group_of[x] + self.is_reduction(x) for x in needed], default=0)
        fitting = (
            number
            for number, group in enumerate(self.groups[first:], first)
            if group.loops == own.loops and not (group.is_product or own.is_product)
        )
        self.group_of[at] = next(fitting, len(self.groups))
        if self.group_of[at] == len(self.groups):
            self.groups.append(own)
        self.groups[self.group_of[at]].members.append(at)

    def steps(self) -> Iterator[NodeWork]:
        """The work for each row."""
        logs = {*map(self.summed_log, self.totals)}
        for at in self.order:
            node, loops = self.plan.nodes[at], self.loops_of(at)
            if self.rows not in loops:
                continue
            width, share = math.prod(loops) // self.rows, node.info.element_bytes / ELEMENT_BYTES
            if node.op == INPUT or at in self.plan.outputs:
                yield NodeWork(Action.MOVE, self.width(at), share)
            if self.is_product(at):
                sides = [x for x in loops if x != self.rows]
                action = Action.TOTAL_PRODUCT if at in self.totals else Action.PRODUCT
                yield NodeWork(action, sides[0], share, sides[1])
            elif at in logs:
                yield NodeWork(Action.ELEMENTWISE, width, FLOPS_OF_A_SUMMED_LOG)
            elif role_of(node) is Role.LOCATE:
                yield NodeWork(Action.SEARCH, width, _FLOPS_OF_A_SEARCH)
            elif flops := self.flops(at):
                reduces_a_row = self.is_reduction(at) and at not in self.totals
                yield NodeWork(
                    Action.ROW_REDUCTION if reduces_a_row else Action.ELEMENTWISE, width, flops
                )
