"""One block of instructions. It takes effect as a whole, or not at all if a guard fails."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from foretell import catalog
from foretell.backends.cpu.loops import algebra, indexing, matrices, numbers, scalars
from foretell.backends.cpu.loops.bindings import Binding, Bindings, Home, Homes
from foretell.backends.cpu.loops.code import FALSE, ONE, LoopCode, UnsupportedError
from foretell.backends.cpu.loops.matrices import Value
from foretell.backends.cpu.loops.numbers import Number, Type
from foretell.backends.cpu.loops.sweeps import copied, in_memory, store
from foretell.backends.cpu.loops.views import Formula, Matrix, View, can_overwrite, reads
from foretell.runtime.instructions import CodeBlock, Instruction, Operand, Place

_ASSIGN = "<assign>"
_DECLARED = "<declared>"
_EXACT = "<exact>"
_EXACT_SUM = "<exact sum>"
_PROVIDED = "<provided>"
_FALLBACK = "<fallback>"
_EXACT_INTEGERS = 2**53
_CASTS = {"double": "as.double", "integer": "as.integer", "boolean": "as.logical"}

_Key = tuple[Place, str]


class BlockWriter:
    def __init__(self, code: LoopCode, homes: Homes, block: CodeBlock, before: Bindings) -> None:
        self._code = code
        self._homes = homes
        self._block = block
        self._before = before
        self._values: dict[_Key, Value] = {}
        self._uses_left = Counter(map(_key, block.operands))
        for step in block.instructions:
            if step.opcode == _FALLBACK:  # the form as written runs only after a side exit
                self._uses_left.subtract(map(_key, step.operands[2:]))
        leaving = block.dead.union(name for name, _ in block.stores)
        self._overwritable = {(Place.VARIABLE, name) for name in leaving & homes.exclusive}

    def write(self) -> Bindings:
        """Gives the bindings after the block."""
        if any(step.fusion or len(step.results) != 1 for step in self._block.instructions):
            raise UnsupportedError
        for _, operand in self._block.stores:  # so that no guard follows the last write
            if operand.place is Place.VARIABLE:
                self._value_of(operand)
        steps = _writes_last(self._block.instructions)
        for step in steps:
            self._instruction(step, is_last=step is steps[-1])
        stored = {name: self._read(operand) for name, operand in self._block.stores}
        after = {name: x for name, x in self._before.items() if name not in self._block.dead}
        return after | self._commit(stored)

    def _instruction(self, step: Instruction, is_last: bool) -> None:
        code = self._code
        if step.opcode == _DECLARED:
            result = _declared(code, self._read(step.operands[0]), step.operands[1].value)
        elif step.opcode == _EXACT:
            result = _exact(code, self._read(step.operands[0]))
        elif step.opcode in (_EXACT_SUM, _PROVIDED, _FALLBACK):
            result, evidence = (_pinned(code, self._read(x)) for x in step.operands[:2])
            if step.opcode == _EXACT_SUM:
                _exact(code, evidence)
            elif isinstance(evidence, Number):
                code.guard(numbers.boolean(code, evidence))
            else:
                raise UnsupportedError
        else:
            operands = [None if x.info.is_absent else self._read(x) for x in step.operands]
            given = [x for x in operands if isinstance(x, Number)]
            if step.opcode == _ASSIGN:
                result = self._assign(step, is_last, *operands)
            elif len(given) == len(operands) and step.opcode not in matrices.ON_ANY_VALUES:
                result = scalars.apply(code, catalog.operator(step.opcode), given)
            else:
                result = matrices.apply(code, catalog.operator(step.opcode), operands)
        key = _key(step.results[0])
        if isinstance(result, Formula) and self._uses_left[key] > 1:
            result = copied(code, result)
        self._values[key] = result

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
            if binding is None or binding.value is None:
                raise UnsupportedError
            self._code.guard(binding.defined)
            value = binding.value
            self._values[key] = value if isinstance(value, Number) else self._homes.view(value)
        return self._values[key]

    def _assign(
        self, step: Instruction, is_last: bool, target: Any, new: Any, *bounds: Any
    ) -> View:
        code, key = self._code, _key(step.operands[0])
        if isinstance(target, Number):
            raise UnsupportedError
        if key not in self._overwritable or self._uses_left[key]:
            target = copied(code, _pinned(code, target))
        self._overwritable.add(_key(step.results[0]))
        cells = indexing.window(code, target, *[_pinned(code, bound) for bound in bounds])
        if isinstance(new, Number):
            new = Formula.filled(new, cells.rows, cells.cols)
        else:
            new = _pinned(code, new)
            rows, cols = code.agreed(cells.rows, new.rows), code.agreed(cells.cols, new.cols)
            cells = cells._replace(rows=rows, cols=cols)
        if not can_overwrite(cells, new):
            new = copied(code, new)
        # Values that are still wanted must not see the change.
        wanted = {other: x for other, x in self._values.items() if self._uses_left[other]}
        for other, value in wanted.items():
            if not isinstance(value, Number) and reads(value, target.base):
                self._values[other] = copied(code, _pinned(code, value))
        if not is_last:
            self._remember(cells)
        store(code, cells, new)
        view: View = target
        return view

    def _remember(self, cells: View) -> None:
        code = self._code
        if cells.rows == cells.cols == ONE:
            old = cells.at(code, 0, 0, 1)
            code.on_failure(lambda: old.store(cells.address(code, 0, 0)))
        else:
            saved = copied(code, cells)
            code.on_failure(lambda: store(code, cells, saved))

    def _commit(self, stored: dict[str, Value]) -> Bindings:
        """The variables change together, so no home is written while another value reads it."""
        code = self._code
        bindings: Bindings = {}
        pending: list[tuple[View, Matrix]] = []
        for name, value in stored.items():
            if isinstance(value, Number):
                bindings[name] = Binding(value)
                continue
            home = Home(name, (value.rows.most, value.cols.most))
            bindings[name] = Binding(home)
            if value is not self._homes.views.get(home):
                matrix = _pinned(code, value)
                if not (matrix.rows.is_fixed and matrix.cols.is_fixed):
                    raise UnsupportedError
                pending.append((self._homes.view(home).pinned(code), matrix))

        def is_safe(at: int) -> bool:
            target, matrix = pending[at]
            others = [x for _, x in pending[:at] + pending[at + 1 :]]
            return can_overwrite(target, matrix) and not any(reads(x, target.base) for x in others)

        while pending:
            safe = next(filter(is_safe, range(len(pending))), None)
            if safe is None:
                target, matrix = pending.pop(0)
                pending.append((target, copied(code, matrix)))
            else:
                store(code, *pending.pop(safe))
        return bindings


def _key(operand: Operand) -> _Key:
    return operand.place, operand.name


def _pinned(code: LoopCode, value: Any) -> Any:
    return value.pinned(code) if isinstance(value, View) else value


def _declared(code: LoopCode, value: Value, type_name: object) -> Value:
    is_scalar = isinstance(value, Number)
    if isinstance(value, Number) and type_name in _CASTS:
        return scalars.apply(code, catalog.operator(_CASTS[str(type_name)]), [value])
    if type_name != ("scalar" if is_scalar else "matrix"):
        raise UnsupportedError
    declared: Value = _pinned(code, value)
    return declared


def _exact(code: LoopCode, value: Value) -> Value:
    """No cell is larger than the sum of all. A doubtful case is left to the reference kernel."""
    if isinstance(value, Number):
        size = numbers.double(code, value)
    else:
        value = in_memory(code, _pinned(code, value))
        size = algebra.magnitude(code, value)
    code.guard(numbers.is_below(code, size, _EXACT_INTEGERS))
    return value


def _writes_last(instructions: Sequence[Instruction]) -> list[Instruction]:
    """Each assignment as late as it can be, so that readers of the old cells need no copy."""
    rounds: dict[_Key, int] = {}
    ranked = []
    for step in instructions:
        after = max((rounds.get(_key(x), 0) for x in step.operands), default=0)
        assigns = step.opcode == _ASSIGN
        rounds[_key(step.results[0])] = after + assigns
        ranked.append(((after, assigns), step))
    return [step for _, step in sorted(ranked, key=lambda pair: pair[0])]
