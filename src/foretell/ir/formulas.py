"""A small DAG as text, so that a plan can carry an expression that it will rarely compute.

The text is a JSON list. The first entry is the expression's offset in its source, so that two
places have two texts. Each other entry is a step: a literal's value, or a list of an operator's
name and the numbers of its inputs. Operands are numbered first, and then the steps.
"""

from __future__ import annotations

import json
from collections.abc import Sequence

from foretell.ir.blocks import BasicBlock, Statement
from foretell.ir.hops import LITERAL, VARIABLE, Hop, literal
from foretell.ir.program import Function, Program
from foretell.ir.spans import Origin, Span


def formula_text(operands: Sequence[Hop], steps: Sequence[Hop]) -> str:
    """The formula as text. Each step must follow its inputs, and the last gives the result."""
    number = {hop: at for at, hop in enumerate((*operands, *steps))}
    entries = [
        hop.payload if hop.op == LITERAL else [hop.op, *[number[x] for x in hop.inputs]]
        for hop in steps
    ]
    return json.dumps([steps[-1].span.focus, *entries], separators=(",", ":"))


def formula_program(text: str, operands: int, span: Span) -> Program:
    names = tuple(f"operand{at}" for at in range(operands))
    hops = [Hop(VARIABLE, (), Origin(span), payload=name) for name in names]
    for entry in json.loads(text)[1:]:
        if isinstance(entry, list):
            hops.append(Hop(entry[0], tuple([hops[at] for at in entry[1:]]), Origin(span)))
        else:
            hops.append(literal(entry, span))
    block = BasicBlock(span=span, statements=(Statement("result", hops[-1]),))
    return Program(Function("", names, ("result",), (block,), span), {})
