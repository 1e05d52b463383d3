"""An upper bound on the memory of a program's strings, whose lengths infos do not record."""

from __future__ import annotations

import math

from foretell import catalog
from foretell.ir.blocks import Body, Call, For, If, While
from foretell.ir.info import ElementType, Info
from foretell.ir.program import Program
from foretell.ops.number_text import LONGEST_NUMBER
from foretell.ops.operator import Effect
from foretell.runtime.instructions import CodeBlock, Instruction, Operand, instructions_of
from foretell.runtime.native_loops import changed_by
from foretell.support.recursion import recursive

_Lengths = dict[str, float]
"""The most characters in each value that may hold a string. A list's are added up."""

_COPIES_IN_PASSING = 3
"""How many copies of the longest string exist while it is joined, printed or written."""
_BYTES_FOR_A_WIDE_CHARACTER = 4
_PROBE = 1e13
"""A length so large that all constants are small in comparison."""


def text_bytes(plan: Program, inputs: dict[str, Info]) -> float:
    """Infinite if a string may grow without a known limit. The plan must not recurse."""
    walk = _Walk(plan)
    walk.body(plan.main.body, {name: _given(info) for name, info in inputs.items()})
    infos = [x.info for step in instructions_of(plan) for x in step.operands]
    is_ascii = all(x.value.isascii() for x in infos if type(x.value) is str)
    is_ascii &= not any(x.is_frame for x in infos)
    characters = walk.most_held + _COPIES_IN_PASSING * walk.longest
    return characters * (1 if is_ascii else _BYTES_FOR_A_WIDE_CHARACTER)


def _may_hold_text(info: Info) -> bool:
    if info.items is not None:
        return any(map(_may_hold_text, info.items))
    return not (info.has_elements or info.is_number or info.is_absent)


def _given(info: Info) -> float:
    """The length of an input. An empty string counts as 1, to tell it from a number."""
    if info.items is not None:
        return sum(map(_given, info.items))
    if type(info.value) is str:
        return len(info.value) + 1
    if info.is_frame:
        return math.inf if info.most_text is None else info.most_text
    return math.inf if _may_hold_text(info) else 0


def _raise_to(lengths: _Lengths, other: _Lengths) -> None:
    lengths.update({name: x for name, x in other.items() if x > lengths.get(name, 0)})


class _Walk:
    def __init__(self, plan: Program) -> None:
        self._plan = plan
        self._calls: dict[tuple[object, ...], tuple[list[float], float, float]] = {}
        self.most_held = 0.0
        self.longest = 0.0

    @recursive
    def body(self, body: Body, lengths: _Lengths) -> None:
        for block in body:
            if isinstance(block, CodeBlock):
                self._code(block, lengths)
            elif isinstance(block, Call):
                self._call(block, lengths)
            elif isinstance(block, If):
                other = dict(lengths)
                self.body(block.then if block.known is not False else block.otherwise, lengths)
                if block.known is None:
                    self.body(block.otherwise, other)
                    _raise_to(lengths, other)
            elif isinstance(block, For | While):
                self._loop(block, lengths)

    def _code(self, block: CodeBlock, lengths: _Lengths) -> None:
        registers: _Lengths = {}

        def length(operand: Operand) -> float:
            info = operand.info
            if info.value is not None or not _may_hold_text(info):
                return _given(info)
            return registers.get(operand.name, lengths.get(operand.name, 0))

        for instruction in block.instructions:
            if made := _made(instruction, [length(x) for x in instruction.operands]):
                registers.update(
                    {x.name: made for x in instruction.results if not x.info.is_absent}
                )
                self.longest = max(self.longest, made)
                held = sum(lengths.values()) + sum(registers.values())
                self.most_held = max(self.most_held, held)
        stored = [(name, length(x) if _may_hold_text(x.info) else 0) for name, x in block.stores]
        lengths.update((name, x) for name, x in stored if x or name in lengths)

    def _call(self, call: Call, lengths: _Lengths) -> None:
        function = self._plan.functions[call.function]
        given = [lengths.get(name, 0) for name in call.arguments]
        if (key := (call.function, *given)) not in self._calls:
            outer, self.most_held, self.longest = (self.most_held, self.longest), 0.0, 0.0
            inner = dict(zip(function.parameters, given, strict=True))
            self.body(function.body, inner)
            results = [inner.get(name, 0) for name in function.results]
            self._calls[key] = results, self.most_held, self.longest
            self.most_held, self.longest = outer
        results, held, longest = self._calls[key]
        self.most_held = max(self.most_held, sum(lengths.values()) + held)
        self.longest = max(self.longest, longest)
        lengths.update(zip(call.results, results, strict=False))

    def _loop(self, loop: For | While, lengths: _Lengths) -> None:
        iteration = tuple(block for body in loop.bodies for block in body)
        # A string may take several iterations to pass from one variable to the next.
        while True:
            before = dict(lengths)
            self.body(iteration, lengths)
            _raise_to(lengths, before)
            if all(x <= before.get(name, 0) for name, x in lengths.items()):
                return
            if all(before.get(name) for name, x in lengths.items() if x):
                break
        changed = [name for name in changed_by(loop) if lengths.get(name)]
        lengths.update(self._after_all_iterations(loop, iteration, lengths, changed))
        self.body(iteration, dict(lengths))

    def _after_all_iterations(
        self, loop: For | While, iteration: Body, lengths: _Lengths, changed: list[str]
    ) -> _Lengths:
        """Bounds the lengths after a loop. One iteration on very long strings shows which are
        replaced, and how much is appended to the rest. A string that comes out twice as long may
        double in each iteration."""
        probed, reached = lengths | dict.fromkeys(changed, _PROBE), (self.most_held, self.longest)
        self.body(iteration, probed)
        self.most_held, self.longest = reached
        anew = {x: max(lengths[x], probed[x]) for x in changed if probed[x] < _PROBE}
        added = max((probed[x] - _PROBE for x in changed if x not in anew), default=0)
        longest = max([*anew.values(), *[lengths[x] for x in changed]])
        if added >= _PROBE or (added and loop.iterations.times is None):
            longest = math.inf
        elif added:
            longest += added * ((loop.iterations.times or 0) + 1)
        return dict.fromkeys(changed, longest) | anew


def _made(instruction: Instruction, lengths: list[float]) -> float:
    """The most characters in an instruction's result, or in its temporary text."""
    if instruction.fusion is not None:
        return 0
    operator = catalog.operator(instruction.opcode)
    results = [x.info for x in instruction.results]
    if operator.text_length is not None:
        return operator.text_length(lengths, *[x.info for x in instruction.operands])
    if not any(map(_may_hold_text, results)):
        return 0
    if operator.effect is not Effect.NONE:
        return math.inf
    is_text = any(lengths) or any(x.element_type is ElementType.STRING for x in results)
    return sum(x or LONGEST_NUMBER for x in lengths) if is_text else 0
