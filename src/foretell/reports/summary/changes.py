"""What the optimizer changed: in DML where that shows it, and else in words."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from foretell import catalog
from foretell.cost.machine import Machine
from foretell.ir.hops import LITERAL, Hop
from foretell.ir.spans import Span
from foretell.ops.number_text import format_scalar
from foretell.optimizer.driver import Firing, Rewrite
from foretell.optimizer.prices import alone_seconds, work_seconds

_WIDTH = 60
_LONGEST_READABLE_CODE = 200
_TAKEN_FOR_GRANTED = ("square", "cell-as-scalar", "type-as-declared")
"""Rules that are reported only if their result reads differently from the source."""
_AFTER_A_PASS = {
    "fusion": "one pass, in a compiled kernel",
    "sparse-fusion": "a compiled kernel over the stored entries",
    "array-fusion": "one pass, in a compiled kernel",
    "iteration-batching": "several iterations in one pass",
    "time-tiling": "several iterations in one pass",
    "native-loops": "one compiled function",
    "invariant-motion": "computed once, before the loop",
    "vectorization": "whole-matrix operations",
    "masks": "work on the whole array, with no gather",
}


class Change(NamedTuple):
    rule: str
    span: Span
    before: str
    after: str
    seconds_saved: float | None
    """The time saved over the whole run; None if unknown."""
    in_words: str
    """`after` with no DML in it."""


def changes_of(
    firings: Sequence[Firing], runs: Mapping[Span, float], machine: Machine
) -> list[Change]:
    """The changes that a reader would notice, the most valuable first. `runs` counts each
    operation's runs."""
    found: dict[tuple[str, Span], Change] = {}
    for firing in firings:
        name, span, each = firing.name, firing.span, firing.saving
        if firing.rewrite is not None and any(x.info.has_elements for x in firing.rewrite.removed):
            after = _Writer(firing.rewrite).text(firing.rewrite.result)
            in_words = firing.rewrite.in_words
            if not _shows_the_change(after, span, firing.rewrite.result):
                if name in _TAKEN_FOR_GRANTED:
                    continue
                after = in_words
            spared = sum(alone_seconds(machine, hop) for hop in firing.rewrite.removed)
            each = spared - sum(work_seconds(machine, hop) for hop in firing.rewrite.added)
        elif name in _AFTER_A_PASS and not firing.declined:
            after = in_words = _AFTER_A_PASS[name]
        else:
            continue
        saved = each * runs.get(span, 1) if each is not None and math.isfinite(each) else None
        found[name, span] = Change(name, span, span.text(_WIDTH), after, saved, in_words)
    return sorted(_over_all_calls(found.values()), key=lambda x: -(x.seconds_saved or 0))


def _over_all_calls(changes: Iterable[Change]) -> Iterable[Change]:
    """Merges the changes in all inlined copies of a function."""
    merged: dict[object, Change] = {}
    for change in changes:
        key = change.rule, change.span.source, change.span.start, change.span.end, change.after
        if (other := merged.get(key)) is not None:
            a, b = other.seconds_saved, change.seconds_saved
            change = other._replace(seconds_saved=None if a is None or b is None else a + b)
        merged[key] = change
    return merged.values()


def _shows_the_change(code: str, span: Span, result: Hop) -> bool:
    """Whether the new code visibly differs from the source. Either may be truncated, and a
    difference in the truncated part does not count."""
    if len(code) > _LONGEST_READABLE_CODE:
        return False
    if _spelling(result):  # DML can only write an internal operator as what it replaces
        return False
    before, after = (re.sub(r"\s|\.0\b", "", x) for x in (span.text(_WIDTH), code))
    (before, *cut_before), (after, *cut_after) = before.split("..."), after.split("...")
    if cut_before or cut_after:
        before, after = (x.lstrip("(") for x in (before, after))
        before, after = before[: len(after)], after[: len(before)]
    return before != after


class _Writer:
    """Spells out the hops that a rewrite added, and names the others as the user did."""

    def __init__(self, rewrite: Rewrite) -> None:
        self._added = set(rewrite.added)
        self._texts: dict[Hop, str] = {}
        self._names = {
            operand: span.text()
            for hop in rewrite.removed
            for operand, span in zip(hop.inputs, hop.origin.operands, strict=False)
            if span is not None
        }

    def text(self, hop: Hop) -> str:
        """A hop's DML, truncated once it is too long to read, as shared hops may double it at each
        step."""
        if hop not in self._texts:
            self._texts[hop] = self._spelled(hop)[: _LONGEST_READABLE_CODE + 1]
        return self._texts[hop]

    def _spelled(self, hop: Hop) -> str:
        if hop.op == LITERAL:
            return "" if hop.payload is None else format_scalar(hop.payload)
        if hop not in self._added:
            return self._names.get(hop) or hop.span.text()
        operands = [self._operand(operand) for operand in hop.inputs]
        if spelling := _spelling(hop):
            return spelling.format(*operands)
        if hop.op == "<index>":
            ranges = [":".join(filter(None, ends)) for ends in (operands[1:3], operands[3:5])]
            return f"{operands[0]}[{', '.join(ranges)}]"
        if hop.op[0].isalpha():
            return f"{hop.op}({', '.join(map(self.text, hop.inputs))})"
        return f" {hop.op} ".join(operands) if len(operands) > 1 else hop.op + operands[0]

    def _operand(self, hop: Hop) -> str:
        text = self.text(hop)
        is_infix = len(hop.inputs) > 1 and not hop.op[0].isalpha() and hop.op != "<index>"
        needs_brackets = (is_infix or _spelling(hop)) and not text.isidentifier()
        return f"({text})" if needs_brackets else text


def _spelling(hop: Hop) -> str | None:
    operator = catalog.find_operator(hop.op) if hop.inputs else None
    return operator.template if operator else None
