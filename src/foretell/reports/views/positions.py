"""Finds the lines and the text of a block in the user's source."""

from __future__ import annotations

import re

from foretell.ir.blocks import BasicBlock
from foretell.ir.hops import LEAVES, LITERAL
from foretell.ir.spans import Span
from foretell.reports.units import shortened

_LONGEST_PREDICATE = 80
_PIECE = re.compile(
    r"""(?P<comment>\#[^\n]*|/\*.*?\*/)|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|\w+|.""", re.DOTALL
)


def predicate_text(span: Span) -> str | None:
    """The text in the parentheses after `if`, `while` or `for`. None for a block that the compiler
    added."""
    pieces = (
        " " if match["comment"] else match[0]
        for match in _PIECE.finditer(span.source.text, span.start, span.end)
    )
    if next(pieces, None) not in ("if", "while", "for", "parfor"):
        return None
    depth, inside = 0, []
    for piece in pieces:
        depth += (piece == "(") - (piece == ")")
        if piece == ")" and depth == 0:
            break
        inside.append(piece)
    text = " ".join("".join(inside).partition("(")[2].split())
    return shortened(text, _LONGEST_PREDICATE)


def narrowed_span(block: BasicBlock) -> Span:
    """The span of a block's own work, for a block that was cut from a larger one or from a loop."""
    whole = block.span
    work = [hop for hop in block.hops if hop.op not in LEAVES]
    work += [hop for hop in block.assigned.values() if hop.op == LITERAL]
    # Inlined work counts as lying where it was called.
    places = [x for hop in work for x in (hop.span, *[call for _, call in hop.span.calls])]
    inside = [
        x
        for x in places
        if x.source is whole.source and whole.start <= x.start and x.end <= whole.end
    ]
    if not inside:
        return whole
    return min(inside, key=lambda x: x.start).through(max(inside, key=lambda x: x.end))
