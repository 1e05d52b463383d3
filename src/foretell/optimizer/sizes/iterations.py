"""How many iterations a loop makes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from foretell.ir.blocks import BasicBlock, Body, Iterations, While
from foretell.ir.hops import VARIABLE, Hop
from foretell.ir.info import UNKNOWN, Info
from foretell.ops.language.loops import loop_range

_MIRRORED = {">": "<", ">=": "<=", "<": ">", "<=": ">="}


def for_iterations(bounds: Sequence[Info]) -> Iterations:
    """Raises for bounds that are certain to be wrong."""
    if any(bound.value is None for bound in bounds):
        return Iterations()
    return Iterations(loop_range(*[bound.value for bound in bounds]).iterations)


def consecutive_values(bounds: Sequence[Info]) -> range | None:
    """The counter's values if its step is 1, for bounds that are known and valid."""
    first, step, iterations = loop_range(*[bound.value for bound in bounds])
    return range(int(first), int(first) + iterations) if step == 1 else None


def while_iterations(loop: While, entry: Mapping[str, Info]) -> Iterations:
    """The limit that a counter sets, as in `while (i < maxi & ...)` with `i = i + 1` inside."""
    terms = list(conjuncts_of(loop))
    limits = [limit for term in terms if (limit := _limit(term, loop.body, entry)) is not None]
    return Iterations(min(limits), is_limit=len(terms) > 1) if limits else Iterations()


def conjuncts_of(loop: While) -> Iterator[Hop]:
    """The terms that must all hold for the loop to continue."""
    test = loop.test[-1]
    assert isinstance(test, BasicBlock)
    condition = test.assigned[loop.condition]
    pending = [condition.inputs[0] if condition.op == "<condition>" else condition]
    while pending:
        hop = pending.pop()
        if hop.op == "&":
            pending += hop.inputs
        elif hop.op == "ifelse" and hop.inputs[2].info.value is False:  # Python's `and`
            pending += hop.inputs[:2]
        else:
            yield hop


def _limit(term: Hop, body: Body, entry: Mapping[str, Info]) -> int | None:
    if term.op not in _MIRRORED:
        return None
    (counter, bound), relation = term.inputs, term.op
    if counter.info.value is not None:
        counter, bound, relation = bound, counter, _MIRRORED[relation]
    if counter.op != VARIABLE:
        return None
    first, last = entry.get(counter.payload, UNKNOWN).value, bound.info.value
    step = _step(counter.payload, body)
    if not all(type(x) in (int, float) for x in (first, last)):
        return None
    if not step or (step > 0) != relation.startswith("<"):
        return None
    distance = (last - first) / step
    if not math.isfinite(distance):
        return None
    return int(max(0, math.floor(distance) + 1 if relation.endswith("=") else math.ceil(distance)))


def _step(counter: str, body: Body) -> float | None:
    """What each iteration adds to a variable, if that is a constant."""
    update, before = _only_value(counter, body)
    if update and update.op == VARIABLE and update.payload != counter:
        source, earlier = _only_value(update.payload, body)
        update = source if earlier < before else None
    if update is None or update.op not in ("+", "-"):
        return None
    old, amount = update.inputs
    if update.op == "+" and old.op != VARIABLE:
        old, amount = amount, old
    if (old.op, old.payload) != (VARIABLE, counter) or type(amount.info.value) not in (int, float):
        return None
    step: float = amount.info.value
    return step if update.op == "+" else -step


def _only_value(variable: str, body: Body) -> tuple[Hop | None, int]:
    """What each iteration assigns to a variable, and the position of the block that does."""
    writers = [at for at, block in enumerate(body) if variable in block.usage.writes]
    if len(writers) != 1 or not isinstance(block := body[writers[0]], BasicBlock):
        return None, 0
    return block.assigned[variable], writers[0]
