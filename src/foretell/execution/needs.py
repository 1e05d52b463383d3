"""The memory that an instruction needs for its real operands, from its operator's cost rule."""

from __future__ import annotations

import math
import sys
from collections.abc import Container, Sequence
from typing import Any

from foretell import catalog
from foretell.backends.reference import results_of
from foretell.cost.estimates import instruction_estimate
from foretell.cost.libraries import MODULES, libraries_for
from foretell.cost.machine import Machine
from foretell.errors import ScriptError
from foretell.ir.info import Info
from foretell.ops.claims import NOTABLE_BYTES
from foretell.ops.operator import Effect
from foretell.ops.roles import Role
from foretell.ops.values import ArrayValue, Value, describe, is_sparse
from foretell.ops.work import Library
from foretell.runtime.allocations import (
    NEGLIGIBLE_BYTES,
    Need,
    dense_bytes,
    may_reuse_memory,
    size_setters,
)
from foretell.runtime.instructions import Instruction
from foretell.support.lazy import np

_NOTHING = Need(0.0, 0.0)
_ONLY_CLAIMS = Need(0.0, 0.0, claims=True)
_NOT_GROWING = frozenset(Role) - {
    *(Role.MATMUL, Role.BROADCAST, Role.POSITIONS, Role.REINTERPRET, Role.CONVERSION),
    *(Role.ALONG_AXIS, Role.ALONG_AXES, Role.BY_MATRIX),
}
"""Roles that need at most a few times their operands' memory, unless those broadcast."""
_MOST_BYTES_FOR_AN_ELEMENT = 64
_MODEST_SHARE_OF_THE_MACHINE = 1 / 256
_LONGEST_SMALL_SIDE = 256
_MOST_ELEMENTS_OF_A_SMALL_ARRAY = 32
_SLACK_IN_ENTRIES = 1.5
_MOST_REMEMBERED = 128
_magnitude = int.bit_length


class Needs:
    """One instruction's memory need. The plan's figure serves while the operands are as planned."""

    def __init__(self, instruction: Instruction, machine: Machine, is_promised: bool) -> None:
        """`is_promised` says that the user set the budget. Otherwise it is the whole machine's, and
        a step is refused only for what it is certain to take."""
        self._instruction = instruction._replace(placement=None)
        self._machine = machine
        self._is_promised = is_promised
        operands = [x.info for x in instruction.operands]
        self._most_entries = [
            (at, x.stored_elements * _SLACK_IN_ENTRIES if x.sparse else None)
            for at, x in enumerate(operands)
            if x.is_matrix
        ]
        self._planned = self._need(self._instruction) if _is_settled(instruction) else None
        if (
            self._planned
            and self._planned.wanted >= NOTABLE_BYTES
            and any(x.sparse for x in operands)
        ):
            self._planned = None
        self._role = None if instruction.fusion else catalog.operator(instruction.opcode).role
        share = 0 if is_promised else _MODEST_SHARE_OF_THE_MACHINE * machine.budget()
        self._most_modest_elements = max(NOTABLE_BYTES, share) / _MOST_BYTES_FOR_AN_ELEMENT
        self._size_setters = size_setters(instruction)
        self._looks_outside = _looks_outside(instruction)
        self._of_like_sizes: dict[object, Need] = {}
        self._of_infos: dict[object, Need] = {}

    def __call__(self, operands: Sequence[Value]) -> Need:
        if self._planned is not None and self._are_as_planned(operands):
            return self._planned
        sizes = None if self._looks_outside else _rough_sizes(operands, self._size_setters)
        if (need := self._of_like_sizes.get(sizes)) is not None:
            return need
        need = self._for_operands(operands)
        if sizes is not None and need.wanted < NEGLIGIBLE_BYTES:
            _remember(self._of_like_sizes, sizes, need)
        return need

    def _for_operands(self, operands: Sequence[Value]) -> Need:
        if self._is_modest(operands):
            return _ONLY_CLAIMS
        infos = [describe(x) for x in operands]
        if self._looks_outside:  # at a file, which may have changed
            return self._need(_with_infos(self._instruction, infos))
        if all(map(_is_small, infos)):
            return _NOTHING
        setters = self._size_setters
        key = tuple(
            [x if at in setters or not x.is_number else x.value == 0 for at, x in enumerate(infos)]
        )
        if (need := self._of_infos.get(key)) is None:
            need = self._need(_with_infos(self._instruction, infos))
            if _rough_sizes(operands, setters) is None:
                self._of_infos.clear()  # its key may hold long strings
            _remember(self._of_infos, key, need)
        return need

    def _is_modest(self, operands: Sequence[Value]) -> bool:
        """Whether the arrays are so small that an estimate would take longer than the step."""
        if self._role not in _NOT_GROWING:
            return False
        arrays = [x.array for x in operands if type(x) is ArrayValue]
        elements = sum(x.size for x in arrays)
        if self._role is Role.ELEMENTWISE and len({x.shape for x in arrays if x.ndim}) > 1:
            elements = math.prod(x.size for x in arrays)
        elif self._role in (Role.GATHER, Role.SCATTER):  # whose keys may broadcast, and pick rows
            elements += _most_picked(arrays, is_assigned=self._role is Role.SCATTER)
        is_all = len(arrays) == sum(x.info.has_elements for x in self._instruction.operands)
        return is_all and 0 < elements <= self._most_modest_elements

    def _are_as_planned(self, operands: Sequence[Value]) -> bool:
        for at, most in self._most_entries:
            if is_sparse(operands[at]) != (most is not None) or (most and operands[at].nnz > most):
                return False
        return True

    def _need(self, instruction: Instruction) -> Need:
        try:
            estimate = instruction_estimate(self._machine, instruction)
        except ScriptError:  # which the kernel raises too
            return _NOTHING
        if estimate is None:
            return Need(0.0, 0.0, claims=True)
        is_new = estimate.allocates and not may_reuse_memory(instruction)
        results = sum(x.info.bytes for x in instruction.results) * is_new
        usual = results + estimate.scratch + estimate.kept
        claims = estimate.claims or estimate.claimed_scratch > 0
        if not self._is_promised:
            return Need(usual, dense_bytes(instruction) * is_new, claims)
        if estimate.claims:
            return Need(usual, 0.0, claims=True)
        most = usual + estimate.rare_scratch
        if most >= NOTABLE_BYTES:
            unloaded = (x for x in libraries_for(instruction, estimate) if not _is_loaded(x))
            most += sum(self._machine.startup(x).bytes for x in unloaded)
        return Need(most, most, claims)


def _rough_sizes(operands: Sequence[Value], setters: Container[int]) -> tuple[object, ...] | None:
    """A key that is equal for equal scalars, and for matrices whose sizes have the same bit length.
    None for other values."""
    sizes: list[object] = []
    for x in operands:
        kind = type(x)
        if kind is float or kind is int or kind is bool or x is None:
            sizes.append(x if len(sizes) in setters else x is None or (x == 0,))
        elif kind is str:
            if len(x) > _LONGEST_SMALL_SIDE:
                return None
            sizes.append(x)
        elif kind is np.ndarray:
            rows, cols = x.shape
            sizes.append((_magnitude(rows), _magnitude(cols)))
        elif is_sparse(x):
            sizes.append(tuple([_magnitude(int(count)) for count in (*x.shape, x.nnz)]))
        else:
            return None
    return tuple(sizes)


def _remember(needs: dict[object, Need], key: object, need: Need) -> None:
    if len(needs) >= _MOST_REMEMBERED:
        needs.clear()
    needs[key] = need


def _most_picked(arrays: Sequence[Any], *, is_assigned: bool) -> int:
    source, keys = arrays[0], arrays[1 + is_assigned :]
    kept = sorted(source.shape)[len(keys) :]
    return math.prod([*kept, *map(math.prod, {x.shape for x in keys})])


def _is_loaded(library: Library) -> bool:
    if library is Library.KERNEL_COMPILER:  # `Resources.reserve` leaves room for it
        return True
    return library not in MODULES or MODULES[library] in sys.modules


def _looks_outside(instruction: Instruction) -> bool:
    return not instruction.fusion and catalog.operator(instruction.opcode).effect is Effect.OBSERVES


def _ignores_numbers(instruction: Instruction) -> bool:
    """Whether no scalar operand sets a size."""
    return bool(instruction.fusion or catalog.operator(instruction.opcode).specialize)


def _is_settled(instruction: Instruction) -> bool:
    """Whether the plan knows all that the cost rule asks."""
    infos = [x.info for x in (*instruction.operands, *instruction.results)]
    if not all(
        ((x.is_matrix or x.is_array) and x.shape) or x.is_scalar or x.is_absent for x in infos
    ):
        return False
    if _ignores_numbers(instruction) or catalog.operator(instruction.opcode).indexes:
        return True
    is_known = all(x.info.value is not None for x in instruction.operands if x.info.is_scalar)
    return is_known and not _looks_outside(instruction)


def _is_small(info: Info) -> bool:
    if info.is_scalar:
        size = len(info.value) if type(info.value) is str else abs(info.value)
        # As the step of a sequence, a tiny fraction makes many elements.
        return bool(size == 0 or 1 / _LONGEST_SMALL_SIDE <= size <= _LONGEST_SMALL_SIDE)
    if info.is_array:  # three may broadcast to the product of their sizes
        return info.elements <= _MOST_ELEMENTS_OF_A_SMALL_ARRAY
    if info.is_matrix:
        return max(info.max_rows, info.max_cols) <= _LONGEST_SMALL_SIDE
    return info.is_absent or (info.items is not None and all(map(_is_small, info.items)))


def _with_infos(instruction: Instruction, infos: Sequence[Info]) -> Instruction:
    results = results_of(instruction, infos)
    return instruction._replace(
        operands=tuple(
            x._replace(info=y) for x, y in zip(instruction.operands, infos, strict=True)
        ),
        results=tuple(
            x._replace(info=y) for x, y in zip(instruction.results, results, strict=False)
        ),
    )
