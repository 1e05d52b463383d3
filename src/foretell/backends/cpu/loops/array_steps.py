"""The instructions of one block that take or give an array."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from foretell.backends.cpu.loops import matrices, reductions, updates
from foretell.backends.cpu.loops.arrays import Array, pinned
from foretell.backends.cpu.loops.code import LoopCode, UnsupportedError
from foretell.backends.cpu.loops.core import Builder, Value
from foretell.backends.cpu.loops.elementwise import applied
from foretell.backends.cpu.loops.homes import Homes
from foretell.backends.cpu.loops.overlap import overlapping_loads
from foretell.backends.cpu.loops.steps import Key, OperatorCall, Results, key_of
from foretell.backends.cpu.loops.sweeps import copied
from foretell.ir.info import EXACT_INTEGERS
from foretell.ops.roles import Role
from foretell.runtime.native_loops import (
    MOST_ELEMENTS,
    is_in_the_core,
    is_update,
    may_be_called,
    only_indexes,
)

_KEEPING_MEMORY = (Role.SAME, Role.TRANSPOSE, Role.RESHAPE)
_SCRATCH_NOT_WORTH_REUSING = 2**13


class ArraySteps:
    """Writes a block's array steps. It shares `values` and `uses_left` with the BlockWriter."""

    def __init__(
        self,
        code: LoopCode,
        homes: Homes,
        values: dict[Key, Value],
        uses_left: Counter[Key],
        results: Results,
        leaving: Iterable[Key],
        saves: int,
    ) -> None:
        """The variables in `leaving` may be overwritten. The first `saves` writes can be undone."""
        self._code, self._homes, self._values, self._uses_left = code, homes, values, uses_left
        self._shared, self._kept = results
        self._overwritable = set(leaving)
        self._saves = saves
        self._saved: list[Array] = []

    def results_of(
        self, step: OperatorCall, operands: list[Any], views: Sequence[Sequence[Any]]
    ) -> Sequence[Value]:
        code, mark = self._code, self._code.mark()
        try:
            results: Sequence[Value] = [self._result_of(step, operands, views)]
        except UnsupportedError:
            if not may_be_called(step.operator):
                raise
            from foretell.backends.cpu.loops.calls import called

            code.rewind(mark)
            results = called(code, step.operator, operands, [x.info for x in step.results])
        if code.temporary_bytes > _SCRATCH_NOT_WORTH_REUSING:
            live = [
                x for x in (*results, *self._wanted().values(), *self._saved) if type(x) is Array
            ]
            live += [x for found in code.true_positions.values() for x in found]
            code.release_all_but({access.base for x in live for access in x.accesses})
        return results

    def _result_of(
        self, step: OperatorCall, operands: list[Any], views: Sequence[Sequence[Any]]
    ) -> Value:
        code, operator, key = self._code, step.operator, key_of(step.result)
        if is_update(operator):
            result: Value = self._updated(step, operands, views)
        elif is_in_the_core(operator) or operator.name.startswith("np."):
            result = Builder(code)(operator, *operands)
        else:
            result = matrices.apply(code, operator, operands)
            _require_small(result, *operands[only_indexes(operator) :])
        if isinstance(result, Array) and result.is_formula and key in self._shared:
            result = copied(code, result)
            self._overwritable.add(key)
        if operator.role in _KEEPING_MEMORY and self._is_spent(key_of(step.operands[0])):
            self._overwritable.add(key)
        return result

    def _is_spent(self, key: Key) -> bool:
        return key in self._overwritable and not self._uses_left[key]

    def _wanted(self) -> dict[Key, Array]:
        return {k: x for k, x in self._values.items() if self._uses_left[k] and type(x) is Array}

    def _updated(
        self, step: OperatorCall, operands: list[Any], views: Sequence[Sequence[Any]]
    ) -> Array:
        code, target = self._code, operands[0]
        if not isinstance(target, Array):
            raise UnsupportedError
        if not views and (whole := updates.replacement(code, step.operator, operands)):
            return whole
        if not target.shape:
            raise UnsupportedError
        self._overwritable.add(key_of(step.result))
        may_move = step.operator.role is Role.UPDATE and key_of(step.result) in self._kept
        if (
            may_move
            and not views
            and (made := updates.moved(code, operands, self._homes.spare_like))
        ):
            return made
        if key_of(step.operands[0]) not in self._overwritable or not target.is_in_memory:
            spare = self._homes.spare(target) if key_of(step.result) in self._kept else None
            operands[0] = target = spare or copied(code, pinned(code, target))
        write = updates.prepared(code, step.operator, operands, views)
        if target.is_matrix:
            _require_small(write.part)
        for key, wanted in self._wanted().items():
            if overlapping_loads(code, write.part, wanted):
                self._values[key] = copied(code, pinned(code, wanted))
        if not code.is_temporary(target.access.base):
            if code.writes < self._saves:
                self._saved += write.save()
            else:
                code.on_failure(lambda: None)
        write.run()
        code.true_positions.clear()
        return target


def _require_small(*values: object) -> None:
    """The plan took matrices of unknown size to be small. Fused kernels do better on large ones."""
    for matrix in values:
        is_sized = isinstance(matrix, Array) and all(x.is_fixed or x.pin for x in matrix.shape)
        if is_sized and matrix.most > MOST_ELEMENTS:  # type: ignore[attr-defined]
            raise UnsupportedError


def require_exact(code: LoopCode, matrix: Array) -> None:
    sizes = applied(code, "fabs", pinned(code, matrix))
    reductions.require_all(code, applied(code, "less", sizes, float(EXACT_INTEGERS)))
