"""The instructions of a block, in the order and the form in which native code runs them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from foretell import catalog
from foretell.backends.cpu.loops.code import UnsupportedError
from foretell.ops.fusion_roles import Elementwise
from foretell.ops.operator import Operator
from foretell.ops.roles import Role
from foretell.runtime.instructions import CodeBlock, Operand, Place
from foretell.runtime.native_loops import CHECKS, LENGTHS, is_update

Key = tuple[Place, str]
DECLARED = "<declared>"
_PASSING_ON = CHECKS - {DECLARED}


class OperatorCall(NamedTuple):
    operator: Operator
    operands: tuple[Operand, ...]
    results: tuple[Operand, ...]
    views: tuple[tuple[Operand, ...], ...] = ()
    """For an update, the keys that lead from its first operand to the part that it changes."""

    @property
    def result(self) -> Operand:
        return self.results[0]

    @property
    def reads(self) -> list[Operand]:
        # A check reads only its evidence, as the original expression runs after a side exit.
        own = self.operands[1:2] if self.operator.name in _PASSING_ON else self.operands
        return [*own, *[x for key in self.views for x in key]]


def key_of(operand: Operand) -> Key:
    return operand.place, operand.name


def steps_of(block: CodeBlock) -> tuple[list[OperatorCall], list[Operand]]:
    """A block's steps, and the operands that it stores. Readers of a check read its operand."""
    if any(x.fusion for x in block.instructions):
        raise UnsupportedError
    steps, passed = list[OperatorCall](), dict[Key, Operand]()
    for instruction in block.instructions:
        operands = tuple([passed.get(key_of(x), x) for x in instruction.operands])
        steps.append(
            OperatorCall(catalog.operator(instruction.opcode), operands, instruction.results)
        )
        if instruction.opcode in _PASSING_ON:
            passed[key_of(instruction.results[0])] = operands[0]
    stored = [passed.get(key_of(x), x) for _, x in block.stores]
    uses = Counter(map(key_of, [*stored, *[x for step in steps for x in step.reads]]))
    return _writes_last(_through_views(steps, uses)), stored


def _through_views(steps: Sequence[OperatorCall], uses: Counter[Key]) -> list[OperatorCall]:
    """Merges the two steps of `A[i][j] = x`: an update of `A[i]`, and one that puts that back."""
    made: dict[Key, OperatorCall] = {}
    for step in steps:
        inner = made.get(key_of(step.operands[1])) if step.operator.role is Role.UPDATE else None
        if inner and is_update(inner.operator) and uses[key_of(inner.result)] == 1:
            view, (whole, _, *key) = made.get(key_of(inner.operands[0])), step.operands
            if view and view.operator.role is Role.VIEW and _same(view.operands, [whole, *key]):
                del made[key_of(inner.result)]
                operands, views = (whole, *inner.operands[1:]), (tuple(key), *inner.views)
                step = OperatorCall(inner.operator, operands, step.results, views)
        made[key_of(step.result)] = step
    return [*made.values()]


def _same(some: Sequence[Operand], others: Sequence[Operand]) -> bool:
    return [(*key_of(x), x.value) for x in some] == [(*key_of(x), x.value) for x in others]


def _writes_last(steps: Sequence[OperatorCall]) -> list[OperatorCall]:
    """Each assignment as late as it can be, so that readers of the old elements need no copy."""
    rounds: dict[Key, int] = {}
    ranked = []
    for step in steps:
        after = max((rounds.get(key_of(x), 0) for x in step.reads), default=0)
        assigns = is_update(step.operator)
        rounds |= dict.fromkeys(map(key_of, step.results), after + assigns)
        ranked.append(((after, assigns), step))
    return [step for _, step in sorted(ranked, key=lambda pair: pair[0])]


class Results(NamedTuple):
    shared: set[Key]
    """The values that several nests would read. Within one nest, a formula is computed once."""
    kept: set[Key]
    """The values whose memory a variable gets, perhaps after updates."""


def results_of(steps: Sequence[OperatorCall], stored: Sequence[Operand]) -> Results:
    nests, kept = defaultdict[Key, set[object]](set), {*map(key_of, stored)}
    for at, operand in enumerate(stored):
        nests[key_of(operand)].add(at)
    for step in reversed(steps):
        key, operator = key_of(step.result), step.operator
        if key in kept and (is_update(operator) or operator.role is Role.SAME):
            kept.add(key_of(step.operands[0]))
        is_elementwise = operator.role is Role.ELEMENTWISE or isinstance(
            operator.fusion, Elementwise
        )
        own = next(iter(nests[key])) if len(nests[key]) == 1 else key
        for at, operand in enumerate(step.reads * (operator.name not in LENGTHS)):
            is_inlined = is_elementwise and operand.info.axes == step.result.info.axes
            nests[key_of(operand)].add(own if is_inlined else (key, at))
    return Results({key for key, readers in nests.items() if len(readers) > 1}, kept)
