"""How often a condition holds, where it follows from a loop's counter: `if (i %% 100 == 0)`."""

from __future__ import annotations

from collections.abc import Mapping

from foretell import catalog
from foretell.errors import ScriptError
from foretell.ops.fusion_roles import Cell
from foretell.runtime.instructions import CodeBlock, Instruction, Operand, Place

_MOST_TRIPS_TRIED = 2000
_MOST_INSTRUCTIONS = 12
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def share_taken(test: CodeBlock, condition: str, counters: Mapping[str, range]) -> float | None:
    """`test` is the block that sets the condition."""
    result = dict(test.stores).get(condition)
    found = result and _slice(test, result)
    if not (result and found):
        return None
    instructions, variables = found
    if len(variables) != 1 or (counter := variables.pop()) not in counters:
        return None
    tried = _spread(counters[counter])
    kernels = [(x, catalog.operator(x.opcode).kernel) for x in instructions]
    held = 0
    for value in tried:
        values = {counter: value}
        try:
            for step, kernel in kernels:
                operands = [values.get(x.name, x.info.value) for x in step.operands]
                values[step.results[0].name] = kernel(*operands)
        except (ScriptError, ArithmeticError, TypeError, ValueError):
            return None
        held += bool(values[result.name])
    return held / len(tried)


def _slice(block: CodeBlock, result: Operand) -> tuple[list[Instruction], set[str]] | None:
    """The scalar arithmetic that gives `result`, and the unknown variables that it reads."""
    needed, found, variables = {result.name}, [], set[str]()
    for step in reversed(block.instructions):
        if not any(x.name in needed for x in step.results):
            continue
        if step.fusion or not all(x.info.is_number for x in step.operands):
            return None
        is_cellwise = isinstance(catalog.operator(step.opcode).fusion, Cell)
        if not (is_cellwise or step.opcode in ("<condition>", "as.integer")):
            return None
        found.append(step)
        unknown = [x for x in step.operands if x.info.value is None]
        needed.update(x.name for x in unknown)
        variables.update(x.name for x in unknown if x.place is not Place.REGISTER)
    return (found[::-1], variables) if 0 < len(found) <= _MOST_INSTRUCTIONS else None


def _spread(values: range) -> list[int]:
    """With no fixed stride, which a period in the condition could match."""
    count = values.stop - values.start
    if count <= _MOST_TRIPS_TRIED:
        return list(values)
    shares = (k * _GOLDEN_RATIO % 1 for k in range(1, _MOST_TRIPS_TRIED - 1))
    return [values.start + int(share * count) for share in shares]
