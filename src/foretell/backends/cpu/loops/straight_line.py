"""One block of instructions. It takes effect as a whole, or not at all if a guard fails."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from foretell import catalog
from foretell.backends.cpu.loops import numbers, scalars
from foretell.backends.cpu.loops.bindings import Binding, Bindings
from foretell.backends.cpu.loops.border import Border
from foretell.backends.cpu.loops.code import FALSE, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.ir.info import EXACT_INTEGERS
from foretell.runtime.instructions import CodeBlock, Instruction, Operand, Place
from foretell.runtime.native_loops import CHECKS, is_in_the_core, is_update

if TYPE_CHECKING:
    from foretell.backends.cpu.loops.core import Value

_DECLARED = "<declared>"
_EXACT_SUM = "<exact sum>"
_FALLBACK = "<fallback>"
_CASTS = {"double": "as.double", "integer": "as.integer", "boolean": "as.logical"}

_Key = tuple[Place, str]


class BlockWriter:
    """It loads the code for arrays only for a block that has some."""

    def __init__(self, code: LoopCode, border: Border, block: CodeBlock, before: Bindings) -> None:
        self._code = code
        self._border = border
        self._block = block
        self._before = before
        self._values: dict[_Key, Value] = {}
        self._uses_left = Counter(map(_key, block.operands))
        for step in block.instructions:
            if step.opcode == _FALLBACK:  # the form as written runs only after a side exit
                self._uses_left.subtract(map(_key, step.operands[2:]))
        leaving = block.dead.union(name for name, _ in block.stores)
        self._overwritable = {(Place.VARIABLE, name) for name in leaving & border.changed}

    def write(self) -> Bindings:
        """Gives the bindings after the block."""
        if any(step.fusion or len(step.results) != 1 for step in self._block.instructions):
            raise UnsupportedError
        for _, operand in self._block.stores:  # so that no guard follows the last write
            if operand.place is Place.VARIABLE:
                self._value_of(operand)
        steps = _writes_last(self._block.instructions)
        for step in steps:
            self._values[_key(step.results[0])] = self._result_of(step, is_last=step is steps[-1])
        after = {name: x for name, x in self._before.items() if name not in self._block.dead}
        stored = {name: self._read(operand) for name, operand in self._block.stores}
        arrays = {name: x for name, x in stored.items() if not isinstance(x, Number)}
        after |= {name: Binding(x) for name, x in stored.items() if isinstance(x, Number)}
        return after | self._border.homes.set_together(arrays) if arrays else after

    def _result_of(self, step: Instruction, is_last: bool) -> Value:
        if step.opcode in CHECKS:
            return self._checked(step)
        operator = catalog.operator(step.opcode)
        operands = [self._operand(x, is_in_the_core(operator)) for x in step.operands]
        if scalars.takes(operator, operands):
            return scalars.apply(self._code, operator, operands)
        from foretell.backends.cpu.loops import array_steps

        if not is_update(operator):
            uses = self._uses_left[_key(step.results[0])]
            return array_steps.result_of(self._code, operator, operands, uses)
        if isinstance(operands[0], Number):
            raise UnsupportedError
        if (key := _key(step.operands[0])) not in self._overwritable or self._uses_left[key]:
            operands[0] = array_steps.own_copy(self._code, operands[0])
        self._overwritable.add(_key(step.results[0]))
        wanted = {other: x for other, x in self._values.items() if self._uses_left[other]}
        result, kept = array_steps.update(
            self._code, operator, operands, wanted, may_be_undone=not is_last
        )
        self._values |= kept
        return result

    def _checked(self, step: Instruction) -> Value:
        """Its first operand."""
        code, value = self._code, self._read(step.operands[0])
        if step.opcode == _DECLARED:
            return _declared(code, value, step.operands[1].value)
        evidence = self._read(step.operands[1])
        if step.opcode != _EXACT_SUM:
            if not isinstance(evidence, Number):
                raise UnsupportedError
            code.guard(numbers.boolean(code, evidence))
        elif isinstance(evidence, Number):
            code.guard(numbers.is_below(code, numbers.double(code, evidence), EXACT_INTEGERS))
        else:
            from foretell.backends.cpu.loops.array_steps import require_exact

            require_exact(code, evidence)
        return value

    def _operand(self, operand: Operand, takes_text: bool) -> Any:
        if operand.info.is_absent or (takes_text and isinstance(operand.value, str)):
            return operand.value
        return self._read(operand)

    def _read(self, operand: Operand) -> Value:
        self._uses_left[_key(operand)] -= 1
        return self._value_of(operand)

    def _value_of(self, operand: Operand) -> Value:
        key = _key(operand)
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
            if isinstance(value, Number):
                return value
            self._values[key] = self._border.homes.read(value, binding.held)
        return self._values[key]


def _key(operand: Operand) -> _Key:
    return operand.place, operand.name


def _declared(code: LoopCode, value: Value, type_name: object) -> Value:
    if isinstance(value, Number) and type_name in _CASTS:
        return scalars.apply(code, catalog.operator(_CASTS[str(type_name)]), [value])
    if type_name != ("scalar" if isinstance(value, Number) else "matrix"):
        raise UnsupportedError
    return value


def _writes_last(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Each assignment as late as it can be, so that readers of the old cells need no copy."""
    rounds: dict[_Key, int] = {}
    ranked = []
    for step in instructions:
        after = max((rounds.get(_key(x), 0) for x in step.operands), default=0)
        assigns = is_update(catalog.operator(step.opcode))
        rounds[_key(step.results[0])] = after + assigns
        ranked.append(((after, assigns), step))
    return [step for _, step in sorted(ranked, key=lambda pair: pair[0])]
