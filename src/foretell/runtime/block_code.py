"""Turns a block of instructions into one Python function.

The source holds only generated names: literals, variable names and kernels come in as globals.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from types import TracebackType
from typing import Any, NamedTuple

from foretell.ops.operator import Kernel
from foretell.ops.values import Value
from foretell.runtime.buffers import is_exclusive
from foretell.runtime.guard import Guard
from foretell.runtime.instructions import CodeBlock, Instruction, Operand, Place
from foretell.runtime.observers import Observer

Variables = dict[str, Value]
Action = Callable[[Variables], object]

callers: ContextVar[tuple[Variables, ...]] = ContextVar("callers", default=())
"""The variables of the calling functions, outermost first."""

_ROLES = "__roles__"
_REGISTERS = "registers"


class LineRole(NamedTuple):
    """What one generated line does: read a variable, or run an instruction on named operands."""

    subject: Operand | Instruction
    operands: Sequence[str] = ()


class Failure(NamedTuple):
    subject: Operand | Instruction
    operands: Sequence[Value]


def generate(
    block: CodeBlock,
    kernel_for: Callable[[Instruction], Kernel],
    overwriting_kernel_for: Callable[[Instruction], Kernel | None],
    observers: Sequence[Observer],
    guard: Guard | None = None,
) -> Action:
    """With a guard, registers lie in a dict, where it can spill them."""
    writer = _Writer(block, guard)
    for instruction in block.instructions:
        writer.instruction(
            instruction, kernel_for(instruction), overwriting_kernel_for(instruction), observers
        )
    return writer.finish()


def failure_in(trace: TracebackType | None) -> Failure | None:
    """What the outermost generated function in a traceback was doing."""
    while trace is not None:
        frame = trace.tb_frame
        if role := frame.f_globals.get(_ROLES, {}).get(trace.tb_lineno):
            scope = frame.f_globals | dict(frame.f_locals)
            return Failure(role.subject, [_value_of(name, scope) for name in role.operands])
        trace = trace.tb_next
    return None


def _value_of(name: str, scope: dict[str, Any]) -> Value:
    return scope[name] if name in scope else scope[_REGISTERS][_key_in(name)]


def _key_in(register: str) -> str:
    return register.split("'")[1]


class _Writer:
    def __init__(self, block: CodeBlock, guard: Guard | None) -> None:
        self._block = block
        self._guard = guard
        self._lines = ["def block(variables):"]
        self._roles: dict[int, LineRole] = {}
        self._globals: dict[str, Any] = {_ROLES: self._roles, "is_exclusive": is_exclusive}
        self._locals: dict[tuple[Place, str], str] = {}
        self._spare: list[str] = []
        self._leaving = block.dead.union(name for name, _ in block.stores)
        self._taken: set[str] = set()
        self._companions: set[str] = set()
        if guard is not None:
            self._emit(f"{_REGISTERS} = {{}}")
            self._emit(f"frames = *{self._global(callers.get)}(), variables, {_REGISTERS}")
        operands = [x for instruction in block.instructions for x in instruction.operands]
        for operand in (*operands, *[operand for _, operand in block.stores]):
            if operand.place is Place.DEFINED:
                self._read(operand)  # before any variable is taken out

    def instruction(
        self,
        instruction: Instruction,
        kernel: Kernel,
        overwriting: Kernel | None,
        observers: Sequence[Observer],
    ) -> None:
        operands = [self._read(operand) for operand in instruction.operands]
        results = [self._new_local(result) for result in instruction.results]
        for observer in observers:
            self._notify(observer.before, instruction, operands)
        callee = self._global(kernel)
        if overwriting is not None:
            callee = f"({self._global(overwriting)} if is_exclusive({operands[0]}) else {callee})"
        if ready := self._guard and self._guard.ready_for(instruction, kernel):
            keys = self._global([_key_in(x) for x in operands])
            callee = f"({self._global(ready)}(frames, {keys}) or {callee})"
        callee = self._sharing(instruction, callee) if instruction.placement else callee
        unpacks = instruction.fusion is not None or len(results) > 1
        call = f"{', '.join(results)}{',' * unpacks} = {callee}({', '.join(operands)})"
        self._emit(call, LineRole(instruction, operands))
        if done := self._guard and self._guard.done_for(instruction):
            self._emit(f"{self._global(done)}([{', '.join(results)}])")
        for observer in observers:
            self._notify(observer.after, instruction, results)
        for value in (*instruction.operands, *instruction.results):
            local = self._locals.get((value.place, value.name))
            if local and value.name in instruction.releases and value.place is not Place.DEFINED:
                self._spare.append(self._locals.pop((value.place, value.name)))
                if not value.info.is_scalar:
                    self._emit(f"del {local}")

    def _sharing(self, instruction: Instruction, callee: str) -> str:
        """The callee of an instruction that shares its pass with others (`runtime.shared_pass`)."""
        assert instruction.placement is not None
        if instruction.results[0].name in self._companions:
            name = self._global(instruction.results[0].name)
            return f"((lambda *_: ahead.pop({name})) if {name} in ahead else {callee})"
        names = instruction.placement.companions
        if not names:
            return callee
        from foretell.runtime.shared_pass import sharing_pass

        if not self._companions:
            self._emit("ahead = {}")
        self._companions.update(names)
        companions = (x for x in self._block.instructions if x.results[0].name in names)
        given = (
            f"({self._global(x)}, [{', '.join(map(self._peek, x.operands))}])" for x in companions
        )
        return f"{self._global(sharing_pass)}({callee}, [{', '.join(given)}], ahead)"

    def _peek(self, operand: Operand) -> str:
        """Reads an operand early. An unset variable fails only when its reader really runs."""
        if operand.place is Place.VARIABLE and (operand.place, operand.name) not in self._locals:
            return f"variables.get({self._global(operand.name)})"
        return self._read(operand)

    def finish(self) -> Action:
        stores = [(name, self._read(operand)) for name, operand in self._block.stores]
        for name, value in stores:
            self._emit(f"variables[{self._global(name)}] = {value}")
        for name in sorted(self._block.dead - self._taken):
            self._emit(f"variables.pop({self._global(name)}, None)")
        self._emit("return")
        exec(compile("\n ".join(self._lines), "<foretell block>", "exec"), self._globals)
        function: Action = self._globals.pop("block")
        return function

    def _read(self, operand: Operand) -> str:
        if operand.place is Place.LITERAL:
            name = self._global(operand.value)
            if self._guard is not None:
                self._emit(f"{self._register(name)} = {name}")
            return self._register(name)
        if (operand.place, operand.name) not in self._locals:
            name, local = self._global(operand.name), self._new_local(operand)
            if operand.place is Place.DEFINED:
                self._emit(f"{local} = {name} in variables")
            elif operand.name in self._leaving:
                self._taken.add(operand.name)
                self._emit(f"{local} = variables.pop({name})", LineRole(operand))
            else:
                self._emit(f"{local} = variables[{name}]", LineRole(operand))
        return self._locals[operand.place, operand.name]

    def _new_local(self, value: Operand) -> str:
        local = self._spare.pop() if self._spare else self._register(f"r{len(self._locals)}")
        self._locals[value.place, value.name] = local
        return local

    def _register(self, name: str) -> str:
        return name if self._guard is None else f"{_REGISTERS}['{name}']"

    def _global(self, value: object) -> str:
        name = f"g{len(self._globals)}"
        self._globals[name] = value
        return name

    def _notify(self, method: object, instruction: Instruction, values: Sequence[str]) -> None:
        self._emit(f"{self._global(method)}({self._global(instruction)}, [{', '.join(values)}])")

    def _emit(self, line: str, role: LineRole | None = None) -> None:
        self._lines.append(line)
        if role is not None:
            self._roles[len(self._lines)] = role
