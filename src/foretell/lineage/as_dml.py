"""Prints a value's history as DML, with the program's own names."""

from __future__ import annotations

import json
import math
import re
from collections import Counter
from collections.abc import Sequence

from foretell import catalog
from foretell.ir.hops import LITERAL
from foretell.ir.info import Scalar
from foretell.lineage.items import Items
from foretell.lineage.patches import ARRAY, READ
from foretell.lineage.printing import place_of
from foretell.ops.number_text import format_scalar
from foretell.ops.parameters import REQUIRED

_LONGEST_INLINED = 80
_SPELLINGS = {
    "<divide>": "({0} / {1})",
    **dict.fromkeys(("<as matrix>", "<as array>", "<as scalar>"), "{0}"),
    "!": "(!{0})",
    "<matrix>": "matrix({0}, rows={1}, cols={2})",
    "<number>": "as.double({0})",
    "<widen>": "{0}",
    "<declared>": "{0}",
    "<dense>": "{0}",
    "<weighted mean>": "mean({0}, {1})",
    "pmin": "min({0}, {1})",
    "pmax": "max({0}, {1})",
}


def dml_text(items: Items, root: int) -> str:
    order = items.ancestry([root])
    uses = Counter(x for number in order for x in items.inputs[number])
    writer = _Writer(items)
    for number in order:
        writer.add(number, must_name=uses[number] > 1 or number == root)
    if items.nodes[root].op == LITERAL:
        writer.lines.append(f"result = {writer.texts[root]}")
    return "\n".join(writer.lines)


class _Writer:
    def __init__(self, items: Items) -> None:
        self._items = items
        self._names: Counter[str] = Counter()
        self._taken: set[str] = set()
        self._several: dict[int, list[str]] = {}
        self.texts: dict[int, str] = {}
        self.lines: list[str] = []

    def add(self, number: int, must_name: bool) -> None:
        node, inputs = self._items.nodes[number], self._items.inputs[number]
        operator, operands = catalog.find_operator(node.op), [self.texts[x] for x in inputs]
        place = f"  # {place_of(node)}" if node.line else ""
        if node.op == LITERAL:
            self.texts[number] = literal_text(node.value)
        elif node.op == ARRAY:
            self.texts[number] = self._name(node.variable)
            self.lines.append(
                f"# {self.texts[number]} is an input, with the fingerprint {operands[1]}"
            )
        elif node.op == "<result>" and len(inputs) == 2 and inputs[0] in self._several:
            named = dict(enumerate(self._several[inputs[0]]))
            self.texts[number] = named.get(self._items.nodes[inputs[1]].value, "")  # type: ignore[arg-type]
            if must_name or node.variable:
                self._assign(number, self.texts[number], place)
        elif operator and operator.results > 1:
            self._several[number] = names = [self._name("") for _ in range(operator.results)]
            self.texts[number] = ""
            self.lines.append(f"[{', '.join(names)}] = {expression(node.op, operands)}{place}")
        elif node.op == "<assign>" and len(operands) == 6:
            self._assign(number, operands[0], place)
            self.lines.append(f"{self.texts[number]}[{_ranges(operands[2:])}] = {operands[1]}")
        else:
            self.texts[number] = text = expression(node.op, operands)
            if must_name or node.variable or len(text) > _LONGEST_INLINED or node.op == READ:
                is_bracketed = (
                    text.startswith("(") and not node.op[0].isalpha() and node.op != "<index>"
                )
                self._assign(
                    number, text[1:-1] if is_bracketed and _is_one_group(text) else text, place
                )

    def _assign(self, number: int, text: str, place: str) -> None:
        self.texts[number] = self._name(self._items.nodes[number].variable)
        self.lines.append(f"{self.texts[number]} = {text}{place}")

    def _name(self, wanted: str) -> str:
        name = stem = wanted if re.fullmatch(r"[A-Za-z][\w.]*", wanted, re.ASCII) else "tmp"
        while name in self._taken:
            self._names[stem] += 1
            name = f"{stem}_{self._names[stem] + 1}"
        self._taken.add(name)
        return name


def _is_one_group(text: str) -> bool:
    depth = 0
    for at, character in enumerate(re.sub(r'"(?:\\.|[^"\\])*"', lambda x: " " * len(x[0]), text)):
        depth += (character == "(") - (character == ")")
        if depth == 0:
            return at == len(text) - 1
    return False


def literal_text(value: Scalar | None) -> str:
    if value is None or isinstance(value, str):
        return "" if value is None else json.dumps(value, ensure_ascii=not value.isprintable())
    text = format_scalar(value).replace("Infinity", "Inf")
    return f"({text})" if math.copysign(1, value) < 0 else text


def expression(op: str, operands: Sequence[str]) -> str:
    """An operator that DML has no word for shows under its own name."""
    operator = catalog.find_operator(op)
    if op in _SPELLINGS and _SPELLINGS[op].count("{") <= len(operands):
        return _SPELLINGS[op].format(*operands)
    if operator and operator.template and len(operands) == len(operator.parameters):
        return f"({operator.template.format(*operands)})"
    if op == "<index>" and len(operands) == 5:
        return f"{operands[0]}[{_ranges(operands[1:])}]"
    if op == "<list>" and operands:
        names = [f"{x}=" for x in operands[0].strip('"').split(",")] if operands[0] else []
        labels = [*names, *[""] * len(operands)]
        return f"list({', '.join(x + y for x, y in zip(labels, operands[1:], strict=False))})"
    if len(operands) == 2 and not any(map(str.isalpha, op)):
        return f"({operands[0]} {op} {operands[1]})"
    arguments = list(operands)
    if operator and not operator.variadic:
        arguments = [
            text if x.default is REQUIRED else f"{x.name}={text}"
            for x, text in zip(operator.parameters, operands, strict=False)
            if x.default is REQUIRED or text != literal_text(x.default)
        ]
    return f"{re.sub(r'[^A-Za-z0-9.]', '', op)}({', '.join(arguments)})"


def _ranges(ends: Sequence[str]) -> str:
    return ", ".join(":".join(filter(None, pair)) for pair in (ends[:2], ends[2:]))
