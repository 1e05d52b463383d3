"""Vectorizes a loop over single elements, such as `B[i, j] = f(A[i, j + 1])` over `j`.

The block is written once, for the first iteration. The counter's factor in each address then gives
the stride of a line of elements. That is only done where no check is needed, and where no iteration
reads or writes an element that another writes.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

from foretell.backends.cpu.loops import indexing, numbers
from foretell.backends.cpu.loops.arrays import Array, pinned, positions
from foretell.backends.cpu.loops.bindings import Binding, Bindings, Home
from foretell.backends.cpu.loops.border import Border
from foretell.backends.cpu.loops.code import ONE, Extent, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.conversions import index_as_array
from foretell.backends.cpu.loops.core import Value
from foretell.backends.cpu.loops.counting import Counting
from foretell.backends.cpu.loops.elementwise import applied, broadcast, cast
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.overlap import conflicting_loads, overlapping_loads
from foretell.backends.cpu.loops.steps import OperatorCall, key_of
from foretell.backends.cpu.loops.straight_line import BlockWriter
from foretell.backends.cpu.loops.sweeps import copied, evaluated_if_0d, store
from foretell.ops.core import keys
from foretell.ops.core.conversions import AS_ARRAY
from foretell.ops.roles import Role
from foretell.runtime.instructions import CodeBlock, Place

_FEWEST_ITERATIONS = 8
_LINEAR = ("+", "-", "*", "<minus>")


def write_vectorized(
    code: LoopCode, border: Border, block: CodeBlock, counter: str, counting: Counting, at: Bindings
) -> bool:
    """Writes the vectorized loop, which changes no binding. If it cannot, it writes nothing."""
    most, step = code.most(counting.iterations), counting.step
    if not (counting.ends and step.is_constant and _FEWEST_ITERATIONS <= most < code.room):
        return False
    mark, (run, end) = code.mark(), code.labels("iterations", "enditerations")
    code.begin_step(lambda: None)
    try:
        code.branch(code.value(f"icmp sgt i64 {counting.iterations}, 0"), run, end)
        code.start_block(run)
        with code.scope():
            first = counting.counter(code, "0")
            line = Extent(code.between(counting.iterations, 1, most), most)
            writer = _Writer(code, border, block, at | {counter: Binding(first)})
            writer.write_lines(first, int(step.samples[0]), line)
    except UnsupportedError:
        code.rewind(mark)
        return False
    _start_at_first(code, mark.touches, first, counting)
    code.metered_work = mark.work[1]  # its measurements are not visible after the branch
    code.jump(end)
    code.start_block(end)
    return True


def _start_at_first(code: LoopCode, start: int, counter: Number, counting: Counting) -> None:
    """Rebases the new touches on the counter's first value, in place of the loop's bounds."""
    own = code.linear(counter.register)
    back = code.linear(counting.first.register).plus(own, -1)
    for at, touch in enumerate(code.touches[start:], start):
        factor = dict(touch.offset.terms).get(own.terms[0][0], 0)
        code.touches[at] = touch._replace(offset=touch.offset.plus(back, factor))


class _Writer(BlockWriter):
    def write_lines(self, counter: Number, step: int, line: Extent) -> None:
        (self._counter, _), *_ = self._code.linear(counter.register).terms
        self._step, self._line = step, line
        self._touched: list[Array] = []
        self._written_lines: list[Array] = []
        after, code = self._written(saves=0), self._code
        names = [name for name, _ in self._block.stores]
        is_in_place = all(after[x] == self._before.get(x) and _is_array(after[x]) for x in names)
        pairs = product(self._written_lines, self._touched)
        if not is_in_place or code.has_guards or any(conflicting_loads(code, *x) for x in pairs):
            raise UnsupportedError

    def _written(self, saves: int) -> Bindings:
        """Requires that each variable that the block sets is only an update of itself."""
        origins = {key_of(x.result): key_of(x.operands[0]) for x in self._steps if _assigns(x)}
        for name, operand in zip(dict(self._block.stores), self._stored, strict=True):
            key = key_of(operand)
            while key in origins:
                key = origins.pop(key)
            if key != (Place.VARIABLE, name):
                raise UnsupportedError
        if origins:
            raise UnsupportedError
        return super()._written(saves)

    def _results_of(self, step: OperatorCall) -> Sequence[Value]:
        operator = step.operator
        if operator.role in (Role.VIEW, Role.UPDATE) and not step.views:
            return [
                self._indexed(step, *[self._operand(x, takes_text=True) for x in step.operands])
            ]
        if any(x.info.dims != () and not x.info.is_scalar for x in (*step.operands, *step.results)):
            raise UnsupportedError
        given = [self._value_of(x) for x in step.reads if not isinstance(x.value, str)]
        strides = [
            self._stride(x.registers[0]) for x in given if isinstance(x, Number) and _is_integer(x)
        ]
        if operator is AS_ARRAY and any(strides):
            return [self._counted(strides[0], *[self._operand(x, True) for x in step.operands])]
        is_line = any(isinstance(x, Array) and x.shape for x in given)
        if is_line and operator.role not in (Role.ELEMENTWISE, Role.CAST):
            raise UnsupportedError
        (result,) = super()._results_of(step)
        if any(strides):
            is_linear = operator.name in _LINEAR and _is_integer(result)
            if not (is_linear and self._stride(result.register)):  # type: ignore[union-attr]
                raise UnsupportedError
        return [result]

    def _stride(self, index: Any) -> int:
        """How much each iteration adds to `index`."""
        return dict(self._code.linear(index).terms).get(self._counter, 0) * self._step

    def _counted(self, stride: int, first: Number, _: Number, dtype: str) -> Array:
        code = self._code
        if dtype not in ("int64", "float64"):
            raise UnsupportedError
        moved = applied(code, "multiply", positions((self._line,), 0), stride)
        return cast(code, applied(code, "add", moved, index_as_array(code, first.register)), dtype)

    def _indexed(self, step: OperatorCall, whole: Array, *others: Any) -> Array:
        code, (pattern, *key) = self._code, others[_assigns(step) :]
        if pattern != keys.POSITION * len(whole.shape) or not (pattern and whole.is_in_memory):
            raise UnsupportedError
        if not all(_is_integer(x) and code.is_at_most(0, numbers.integer(code, x)) for x in key):
            raise UnsupportedError
        if code.is_temporary(whole.access.base):
            raise UnsupportedError
        part = indexing.selected(code, whole, pattern, *key)
        sides = zip(key, pinned(code, whole).access.strides, strict=True)
        if stride := sum(self._stride(x.register) * int(size) for x, size in sides):
            access = part.access._replace(strides=(stride,))
            part = Array(part.element._replace(access=access), (self._line,))
        self._touched.append(part)
        if not _assigns(step):
            return evaluated_if_0d(code, part)
        if not stride or self._line == ONE or self._uses_left[key_of(step.operands[0])]:
            raise UnsupportedError
        for at, x in self._values.items():
            if self._uses_left[at] and isinstance(x, Array) and overlapping_loads(code, part, x):
                self._values[at] = copied(code, x)
        self._written_lines.append(part)
        store(code, part, broadcast(code, cast(code, others[0], whole.dtype), part.shape))
        return whole


def _assigns(step: OperatorCall) -> bool:
    return step.operator.role is Role.UPDATE


def _is_integer(value: Any) -> bool:
    return isinstance(value, Number) and value.type is Type.INTEGER


def _is_array(binding: Binding) -> bool:
    return isinstance(binding.value, Home) and bool(binding.value.shape)
