"""One block of instructions. It takes effect as a whole, or not at all if a guard fails."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from foretell import catalog
from foretell.backends.cpu.loops import numbers, scalars
from foretell.backends.cpu.loops.arithmetic import FALSE
from foretell.backends.cpu.loops.bindings import Binding, Bindings, Home, scalar_in
from foretell.backends.cpu.loops.border import Border
from foretell.backends.cpu.loops.code import LoopCode, UnsupportedError
from foretell.backends.cpu.loops.frame import PAGE
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.steps import (
    DECLARED,
    Key,
    OperatorCall,
    key_of,
    results_of,
    steps_of,
)
from foretell.ir.info import EXACT_INTEGERS
from foretell.runtime.instructions import CodeBlock, Operand, Place
from foretell.runtime.native_loops import CHECKS, RECORDING, is_in_the_core, may_be_called

if TYPE_CHECKING:
    from foretell.backends.cpu.loops.array_steps import ArraySteps
    from foretell.backends.cpu.loops.core import Value

_EXACT_SUM = "<exact sum>"
_CASTS = {"double": "as.double", "integer": "as.integer", "boolean": "as.logical"}


class BlockWriter:
    """Writes one block. It imports the code for arrays only if the block has some."""

    def __init__(self, code: LoopCode, border: Border, block: CodeBlock, before: Bindings) -> None:
        self._code = code
        self._border = border
        self._block = block
        self._before = before
        self._steps, self._stored = steps_of(block)

    def write(self) -> Bindings:
        """Returns the bindings after the block. Only writes that a guard follows can be undone."""
        code, mark = self._code, self._code.mark()
        after = self._written(saves=0)
        if (saves := code.guarded_writes) and self._border.resumes:
            code.rewind(mark)
            code.restart_step()
            after = self._written(saves)
            if code.guarded_writes > saves:
                raise UnsupportedError
        return after

    def _written(self, saves: int) -> Bindings:
        self._values: dict[Key, Value] = {}
        reads = [x for step in self._steps for x in step.reads]
        self._uses_left = Counter(map(key_of, [*reads, *self._stored]))
        self._array_steps = cache(partial(self._new_array_steps, saves))
        # Each array is seen before any write, and no guard follows the last.
        for operand in (*reads, *self._stored):
            if operand.place is Place.VARIABLE:
                self._value_of(operand)
        for step in self._steps:
            self._values.update(zip(map(key_of, step.results), self._results_of(step), strict=True))
        stored = dict(zip(dict(self._block.stores), map(self._read, self._stored), strict=True))
        leaving = self._block.dead.union(stored)
        after = {name: x for name, x in self._before.items() if name not in leaving}
        if arrays := {name: x for name, x in stored.items() if not isinstance(x, Number)}:
            staying = [x.value for x in after.values() if isinstance(x.value, Home)]
            after |= self._border.homes.set_together(arrays, staying)
        return after | {name: Binding(x) for name, x in stored.items() if isinstance(x, Number)}

    def _new_array_steps(self, saves: int) -> ArraySteps:
        from foretell.backends.cpu.loops.array_steps import ArraySteps

        names = self._block.dead.union(name for name, _ in self._block.stores)
        leaving = [(Place.VARIABLE, name) for name in names & self._border.changed]
        results, homes = results_of(self._steps, self._stored), self._border.homes
        return ArraySteps(self._code, homes, self._values, self._uses_left, results, leaving, saves)

    def _results_of(self, step: OperatorCall) -> Sequence[Value]:
        operator = step.operator
        if operator.name in CHECKS:
            return [self._checked(step)]
        if operator.name == RECORDING:
            from foretell.backends.cpu.loops.recording import recorded

            arguments = [self._operand(x, takes_text=True) for x in step.operands]
            return [recorded(self._code, scalar_in(self._before, PAGE), *arguments)]
        takes_text = is_in_the_core(operator) or may_be_called(operator)
        operands = [self._operand(x, takes_text) for x in step.operands]
        if scalars.takes(operator, operands):
            return [scalars.apply(self._code, operator, operands)]
        views = [[self._operand(x, takes_text=True) for x in key] for key in step.views]
        return self._array_steps().results_of(step, operands, views)

    def _checked(self, step: OperatorCall) -> Value:
        code = self._code
        if step.operator.name == DECLARED:
            return _declared(code, self._read(step.operands[0]), step.operands[1].value)
        evidence = self._read(step.operands[1])
        if step.operator.name != _EXACT_SUM:
            if not isinstance(evidence, Number):
                raise UnsupportedError
            code.guard(numbers.boolean(code, evidence))
        elif isinstance(evidence, Number):
            code.guard(numbers.is_below(code, numbers.double(code, evidence), EXACT_INTEGERS))
        else:
            from foretell.backends.cpu.loops.array_steps import require_exact

            require_exact(code, evidence)
        return evidence

    def _operand(self, operand: Operand, takes_text: bool) -> Any:
        if operand.info.is_absent or (takes_text and isinstance(operand.value, str)):
            return operand.value
        return self._read(operand)

    def _read(self, operand: Operand) -> Value:
        self._uses_left[key_of(operand)] -= 1
        return self._value_of(operand)

    def _value_of(self, operand: Operand) -> Value:
        key = key_of(operand)
        if operand.place is Place.LITERAL:
            if operand.value is None or isinstance(operand.value, str):
                raise UnsupportedError
            return numbers.constant(operand.value)
        if key not in self._values:
            binding = self._before.get(operand.name)
            if operand.place is Place.DEFINED:
                return Number(Type.BOOLEAN, (binding.defined if binding else FALSE,), (False, True))
            if binding is None or (value := binding.value) is None:
                raise UnsupportedError
            self._code.guard(binding.defined)
            if not isinstance(value, Number):
                value = self._border.homes.read(value, binding.held)  # type: ignore[assignment]
            self._values[key] = value  # type: ignore[assignment]
        return self._values[key]


def _declared(code: LoopCode, value: Value, type_name: object) -> Value:
    if isinstance(value, Number) and type_name in _CASTS:
        return scalars.apply(code, catalog.operator(_CASTS[str(type_name)]), [value])
    if type_name != ("scalar" if isinstance(value, Number) else "matrix"):
        raise UnsupportedError
    return value
