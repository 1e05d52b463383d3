"""What a report adds to a translation: the user's names, and where Python splits the plan."""

from __future__ import annotations

import re
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from foretell import catalog
from foretell.frontends.arrays.nodes import CONTROL, OUTCOME, Node, Scope
from foretell.frontends.arrays.positions import CodePosition, StatementSpans
from foretell.ir.spans import Span, is_variable
from foretell.ops.roles import Role

_LONGEST_EXPRESSION = 24
_TARGET = re.compile(r"\s*([\w.]+)\s*(?::[^=]+)?=\s*")
_AUGMENTED = re.compile(r"([\w.]+)\s*(?:[-+*/%@&|^]+|<<|>>)=")
_INDEXED = re.compile(r"([\w.]+)\s*(?:\[|[-+*/%@&|^<>]+=)")
_ENDS_THE_STATEMENT = re.compile(r"[ \t]*(?:#|\n|$)")
_KEEPING_THE_NAME = (Role.SAME, Role.CONVERSION)


@dataclass
class Outline:
    start: CodePosition | None = None
    """A position in the report's main file."""
    names: Mapping[Node, str] = field(default_factory=dict)
    spans: StatementSpans = field(default_factory=StatementSpans)
    python_scopes: Container[Scope | None] = ()
    """The bodies of the loops and branches that Python runs."""
    borders: Sequence[int] = ()
    """No plan has nodes on both sides of one of these serial numbers, which are in order."""
    in_numpy: Collection[Span] = ()
    """The steps that NumPy runs one by one."""

    def name_of(self, node: Node) -> str:
        """The variable that held a node, or else the expression that gave it."""
        while node not in self.names and _role(node) in _KEEPING_THE_NAME:
            node = node.inputs[0]
        if name := self.names.get(node) or getattr(node.payload, "name", None):
            return name
        if node.called_at is None:
            return ""
        return _written(self.spans.of(node.called_at), _role(node) in (Role.UPDATE, Role.SCATTER))


def _role(node: Node) -> Role | None:
    found = (
        catalog.find_operator(node.op)
        if node.inputs and node.op not in (CONTROL, OUTCOME)
        else None
    )
    return found.role if found else None


def _written(span: Span, is_an_update: bool) -> str:
    text = span.source.text
    if changed := (_INDEXED if is_an_update else _AUGMENTED).match(text, span.start, span.end):
        return changed[1]
    before = text[text.rfind("\n", 0, span.start) + 1 : span.start]
    if (target := _TARGET.fullmatch(before)) and _ENDS_THE_STATEMENT.match(text, span.end):
        return target[1]
    expression = span.text(_LONGEST_EXPRESSION).replace(" ", "")
    return f"({expression})" if is_variable(expression) else expression


class Variables:
    """Gives each value its own variable, so later values of `x` are `x#2`, `x#3` and so on."""

    def __init__(self, taken: Iterable[str]) -> None:
        self._uses = dict.fromkeys(taken, 1)

    def new(self, name: str) -> str:
        uses = self._uses[name] = self._uses.get(name, 0) + 1
        return name if uses == 1 else f"{name}#{uses}"
