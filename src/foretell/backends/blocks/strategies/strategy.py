"""A strategy is a way to run an instruction on blocks, for both the planner and the runtime."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import compress
from typing import NamedTuple, TypeVar

from foretell import catalog
from foretell.blocked.store import Capacity, Store
from foretell.ir.info import Info, Kind
from foretell.kernels.cplan import KernelPlan
from foretell.ops.frame_schema import BYTES_FOR_A_COLUMN
from foretell.ops.operator import Context
from foretell.ops.roles import Role
from foretell.ops.values import Value
from foretell.support.lazy import load_modules

_FAMILIES = (
    *("by_partition", "cumulative", "files", "frames", "grouping", "indexing", "mirrors"),
    *("moments", "products", "reorg", "running_products", "selection", "storage", "transforms"),
    *("array_indexing", "array_products", "array_reductions"),
)
_SHARE_FOR_WHOLE_VALUES = 0.5
_COPIES_OF_A_TOTAL = 3
_COPIES_OF_A_ROW = 4
_PLAIN_KINDS = (Kind.MATRIX, Kind.ARRAY, Kind.FRAME, Kind.SCALAR, Kind.NOTHING)


class Operation(NamedTuple):
    """An instruction with exact shapes. In a plan, unlike a run, a scalar may be unknown."""

    opcode: str
    operands: Sequence[Info]
    results: Sequence[Info]
    cplan: KernelPlan | None = None
    deferred_transposes: tuple[int, ...] = ()
    """The operands that are deferred transposes, and so are stored in blocks of columns."""

    @property
    def role(self) -> Role | None:
        operator = None if self.cplan else catalog.find_operator(self.opcode)
        return operator.role if operator else None


class Job(NamedTuple):
    operation: Operation
    store: Store
    context: Context


class Strategy(NamedTuple):
    name: str
    """SystemDS's opcode for it, or "" for the operator's own."""
    split: tuple[bool, ...]
    """For each operand, whether it is read in blocks. `run` gets those as Blocked, and the rest
    as ordinary values."""
    stacked: tuple[bool, ...]
    """For each result, whether it comes in blocks."""
    run: Callable[..., Sequence[Value]]
    """Takes a Job and the operands, and returns the results. A stacked result may be an ordinary
    value after all, and must be one if it is empty."""
    defers: bool = False
    """Whether it runs no task, so that its result's rows are computed when they are read."""
    work: float = 1.0
    """Its work, as a multiple of the operator's own."""
    is_cheap: bool = False
    """Whether its deferred result is cheaper to recompute from stored operands than to write."""
    passes: float = 1.0
    """How often the split operands are read. If more than once, they are stored first."""
    shuffled: float = 0.0
    """The bytes that are stored temporarily and sent between workers."""
    by_columns: tuple[int, ...] = ()
    """The positions, among the operands and then the results, that `run` sees transposed."""
    repeated_for: float = 0.0
    """Its passes repeat for each block that this many bytes fill. Every worker reads those."""
    reads_either_way: bool = False
    """Whether it reads a deferred transpose without a shuffle."""
    scratch: float = 0.0
    """Bytes that it holds beside its operands, its results and their blocks."""

    def on(self, operation: Operation, capacity: Capacity) -> Strategy:
        """This strategy, with its passes and shuffled bytes worked out for a store and operands."""
        repeats = max(1, math.ceil(self.repeated_for / capacity.block_bytes))
        replicated = self.repeated_for * min(repeats, capacity.slots)
        shuffled = (
            self.shuffled + sum(x.bytes for x in self.shuffled_to_columns(operation)) + replicated
        )
        return self._replace(passes=self.passes * repeats, shuffled=shuffled, repeated_for=0.0)

    def shuffled_to_columns(self, operation: Operation) -> list[Info]:
        """The operands that are stored by rows, but that it reads by columns."""
        return [
            x
            for at, x in enumerate(operation.operands)
            if self.split[at] and at in self.by_columns and at not in operation.deferred_transposes
        ]

    def shuffled_to_rows(self, operation: Operation) -> list[int]:
        """The positions of the operands that are stored by columns, but that it reads by rows."""
        deferred = () if self.reads_either_way else operation.deferred_transposes
        return [at for at in deferred if self.split[at] and at not in self.by_columns]

    def fits(self, operation: Operation, capacity: Capacity) -> bool:
        """A task has room for several blocks, so it is enough that each row fits in one."""
        values, widest = (*operation.operands, *operation.results), 0.0
        for at, in_blocks in enumerate((*self.split, *self.stacked)):
            # A shuffle holds both rows and columns: the operand as stored, and as it is read.
            by_columns = {at in operation.deferred_transposes} if at < len(self.split) else set()
            if not self.reads_either_way:
                by_columns.add(at in self.by_columns)
            lines = [_lines(values[at], x) for x in by_columns if in_blocks]
            widest = max(widest, in_blocks * values[at].bytes / max(1, min(lines, default=1)))
        room = capacity.task_bytes * _SHARE_FOR_WHOLE_VALUES
        # However few its rows, a block of a frame has an object for each column.
        columns = sum(x.max_cols for x in values if x.is_frame) * BYTES_FOR_A_COLUMN
        return max(self.whole_bytes(operation), _COPIES_OF_A_ROW * widest + columns) <= room

    def whole_bytes(self, operation: Operation) -> float:
        """The bytes that a task holds besides its blocks."""
        shared = sum(x.bytes for x, y in zip(operation.operands, self.split, strict=True) if not y)
        totals = sum(x.bytes for x, y in zip(operation.results, self.stacked, strict=True) if not y)
        return shared + _COPIES_OF_A_TOTAL * totals + self.scratch


def _lines(value: Info, by_columns: bool) -> int:
    if not by_columns:
        return value.max_rows
    return (value.dims[1].high or 0) if value.dims else value.max_cols


Offer = Callable[[Operation], Iterable[Strategy]]
_Offer = TypeVar("_Offer", bound=Offer)

ANY_OPERATOR = "*any*"
_offers: dict[tuple[Kind, str | Role | None], list[Offer]] = {}


def offers(*opcodes: str | Role, on: Kind = Kind.MATRIX) -> Callable[[_Offer], _Offer]:
    """Registers a function that yields the strategies that apply to an operation.

    An operation is on frames if any of its operands or results is one, and likewise on arrays.
    The offers of a role serve all its operators.
    """

    def register(offer: _Offer) -> _Offer:
        for opcode in opcodes:
            kind = Kind.ARRAY if isinstance(opcode, Role) else on
            _offers.setdefault((kind, opcode), []).append(offer)
        return offer

    return register


def strategies(operation: Operation) -> list[Strategy]:
    """The strategies for an operation. The partition rule's comes last, unless its name is taken.

    Only non-empty matrices, arrays and frames have blocks.
    """
    load_modules(__package__, _FAMILIES)
    values = (*operation.operands, *operation.results)
    kind = next((x.kind for x in values if x.is_frame or x.is_array), Kind.MATRIX)
    # An operator on frames takes lists only for names or options.
    is_plain = all(x.kind in (*_PLAIN_KINDS, *[Kind.LIST] * (kind is Kind.FRAME)) for x in values)
    if not (is_plain or operation.opcode == "read"):
        return []
    cut_up = operation.results if operation.opcode == "rbind" else values
    if any(x.is_matrix and _is_empty(x) for x in cut_up):
        return []
    if any(x.is_array and x.dims is None for x in values):
        return []
    keys = operation.opcode, operation.role, ANY_OPERATOR
    found = [offer for key in keys for offer in _offers.get((kind, key), ())]
    by_name: dict[str, Strategy] = {}
    for strategy in (x for offer in found for x in offer(operation)):
        if not any(map(_is_empty, compress(values, (*strategy.split, *strategy.stacked)))):
            by_name.setdefault(strategy.name, strategy)
    return list(by_name.values())


def _is_empty(value: Info) -> bool:
    return value.has_elements and (value.dims == () or 0 in (value.rows.high, value.cols.high))


def fitting(
    offered: Iterable[Strategy], operation: Operation, capacity: Capacity
) -> list[Strategy]:
    usable = [x for x in offered if x.fits(operation, capacity)]
    # A repeating strategy that would not repeat is only a slower form of a plainer one.
    plain = [x for x in usable if not 0 < x.repeated_for <= capacity.block_bytes]
    return [x.on(operation, capacity) for x in plain or usable]
