"""The instructions of one block that take or give an array."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from foretell.backends.cpu.loops import folds, indexing, matrices
from foretell.backends.cpu.loops.arrays import Array, can_overwrite, pinned, reads
from foretell.backends.cpu.loops.code import LoopCode
from foretell.backends.cpu.loops.conversions import number_as_array, reshaped
from foretell.backends.cpu.loops.core import Builder, Value
from foretell.backends.cpu.loops.elementwise import applied, broadcast, cast
from foretell.backends.cpu.loops.numbers import Number
from foretell.backends.cpu.loops.sweeps import copied, store
from foretell.ir.info import EXACT_INTEGERS
from foretell.ops.operator import Operator
from foretell.ops.roles import Role
from foretell.runtime.native_loops import is_in_the_core


def result_of(code: LoopCode, operator: Operator, operands: Sequence[Any], uses: int) -> Value:
    """A formula that is used more than once is computed now."""
    if is_in_the_core(operator):
        result: Value = Builder(code)(operator, *operands)
    else:
        result = matrices.apply(code, operator, operands)
    is_shared = isinstance(result, Array) and result.is_formula and uses > 1
    return copied(code, result) if is_shared else result  # type: ignore[arg-type]


def own_copy(code: LoopCode, array: Array) -> Array:
    return copied(code, pinned(code, array))


def require_exact(code: LoopCode, matrix: Array) -> None:
    sizes = applied(code, "fabs", pinned(code, matrix))
    folds.require_all(code, applied(code, "less", sizes, float(EXACT_INTEGERS)))


def update(
    code: LoopCode,
    operator: Operator,
    operands: Sequence[Any],
    wanted: Mapping[Any, Value],
    *,
    may_be_undone: bool,
) -> tuple[Array, dict[Any, Array]]:
    """Overwrites part of the first operand. Gives the result, and copies of those of the `wanted`
    values that would have seen the change."""
    target, new, *key = operands
    new = pinned(code, new) if isinstance(new, Array) else new
    if operator.role is Role.UPDATE:
        if not target.shape:
            return reshaped(code, cast(code, new, target.dtype), ()), {}
        part = indexing.selected(code, target, *key)
        new = broadcast(code, cast(code, new, target.dtype), part.shape)
    else:
        part = indexing.block_of(code, matrices.matrix_in(target), *key)
        if isinstance(new, Number):
            new = broadcast(code, number_as_array(code, new), part.shape)
        else:
            part = part._replace(shape=tuple(map(code.agreed, part.shape, new.shape)))
            new = broadcast(code, matrices.matrix_in(new), part.shape)
    if not can_overwrite(part, new):
        new = copied(code, new)
    base = part.access.base
    kept = {
        at: own_copy(code, x) for at, x in wanted.items() if type(x) is Array and reads(x, base)
    }
    if may_be_undone:
        with code.saving():
            saved = copied(code, part)
        code.on_failure(lambda: store(code, part, saved))
    store(code, part, new)
    return target, kept
