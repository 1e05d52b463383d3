"""Follows values through a runtime program, from where each is made to where it is released.

The footprint, admission and placement share this walk. Each has its own description of a value, and
says what an instruction, an undecided branch, a loop and a called function mean for it.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Generic, TypeVar

from foretell.ir.blocks import Body, Call, For, If, While
from foretell.ir.program import Function, Program
from foretell.runtime.instructions import CodeBlock, Instruction, Operand, Place
from foretell.support.recursion import recursive

Value = TypeVar("Value")


class LiveValues(ABC, Generic[Value]):
    """`live` has one function's values, by the names of its variables and registers."""

    def __init__(self, plan: Program) -> None:
        self._plan = plan

    @abstractmethod
    def _instruction(self, instruction: Instruction, live: dict[str, Value]) -> None:
        """Binds the instruction's results. Its operands are released afterwards."""

    @abstractmethod
    def _branch(self, branch: If, live: dict[str, Value]) -> None:
        """Follows a branch whose condition is unknown."""

    @abstractmethod
    def _loop(self, loop: For | While, live: dict[str, Value]) -> None: ...

    @abstractmethod
    def _function(self, call: Call, function: Function, live: dict[str, Value]) -> None:
        """`live` holds the parameters on entry, and must hold the results on return."""

    def _referenced(self, value: Value) -> None:
        """Called when one more name refers to the value."""

    def _dereferenced(self, value: Value) -> None:
        """Called when one name fewer refers to the value."""

    @recursive
    def _body(self, body: Body, live: dict[str, Value]) -> None:
        for block in body:
            if isinstance(block, CodeBlock):
                self._code(block, live)
            elif isinstance(block, Call):
                self._call(block, live)
            elif isinstance(block, If) and block.known is not None:
                self._body(block.then if block.known else block.otherwise, live)
            elif isinstance(block, If):
                self._branch(block, live)
            elif isinstance(block, For | While):
                self._loop(block, live)
            self._release(live, block.dead)

    def _code(self, block: CodeBlock, live: dict[str, Value]) -> None:
        for instruction in block.instructions:
            self._instruction(instruction, live)
            self._release(live, instruction.releases)
        stored: dict[str, Value] = {}  # set aside first, as variables may swap
        for name, operand in block.stores:
            self._bind(stored, name, self._value_of(operand, live))
        self._release(live, [x.name for step in block.instructions for x in step.results])
        for name, _ in block.stores:
            self._bind(live, name, stored.get(name))
        self._release(stored, list(stored))

    def _call(self, call: Call, live: dict[str, Value]) -> None:
        function = self._plan.functions[call.function]
        inner: dict[str, Value] = {}
        for parameter, argument in zip(function.parameters, call.arguments, strict=True):
            self._bind(inner, parameter, live.get(argument))
        self._release(live, call.arguments)
        self._function(call, function, inner)
        for target, result in zip(call.results, function.results, strict=False):
            self._bind(live, target, inner.get(result))
        self._release(inner, list(inner))

    def _value_of(self, operand: Operand, live: dict[str, Value]) -> Value | None:
        is_named = operand.place in (Place.VARIABLE, Place.REGISTER)
        return live.get(operand.name) if is_named else None

    def _bind(self, live: dict[str, Value], name: str, value: Value | None) -> None:
        """None is a value that this walk does not follow, such as a scalar."""
        if value is not None:
            self._referenced(value)
        self._release(live, [name])
        if value is not None:
            live[name] = value

    def _release(self, live: dict[str, Value], names: Iterable[str]) -> None:
        for name in names:
            if name in live:
                self._dereferenced(live.pop(name))
