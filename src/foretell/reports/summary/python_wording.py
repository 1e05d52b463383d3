"""A summary for a reader in Python: keywords for flags, and for NumPy code, no DML."""

from __future__ import annotations

import re
from collections.abc import Sequence

from foretell.ir.spans import Span
from foretell.reports.summary.changes import Change
from foretell.reports.summary.contents import Summary

_ASSUME_FLAGS = re.compile(r"--assume \S+(?: --assume \S+)*")
_NOT_FORECAST = "the time and memory of what Python runs here"
_DML_ADVICE = {"in one call of table": "at once with SciPy"}


def with_keywords(text: str) -> str:
    """`--assume 3:trips=N` as `assume=["3:trips=N"]`."""

    def keyword(flags: re.Match[str]) -> str:
        quoted = [f'"{assumption}"' for assumption in flags[0].split()[1::2]]
        return f"assume=[{', '.join(quoted)}]"

    return _ASSUME_FLAGS.sub(keyword, text)


def for_python(summary: Summary, *, is_numpy: bool) -> Summary:
    unknowns = [(span, with_keywords(text)) for span, text in summary.unknowns]
    summary = summary._replace(unknowns=unknowns, is_from_python=True)
    if not is_numpy:
        return summary
    advice = summary.advice
    for dml, numpy in _DML_ADVICE.items():
        advice = [x._replace(text=x.text.replace(dml, numpy)) for x in advice]
    return summary._replace(changes=[*map(_in_words, summary.changes)], advice=advice)


def with_python_steps(summary: Summary, steps: Sequence[tuple[Span, str, bool]]) -> Summary:
    """Each step has its place, the reason, and whether its time and memory are unknown."""
    lines: dict[tuple[object, int], tuple[Span, dict[str, None]]] = {}
    for span, reason, _ in steps:
        lines.setdefault((span.source, span.line), (span, {}))[1][reason] = None
    notes = [(span, "; ".join(reasons)) for span, reasons in lines.values()]
    forecast = summary.forecast._replace(peak_bytes_bound=None)  # Python's steps have none
    summary = summary._replace(left_to_python=notes, forecast=forecast)
    unknowns = [(span, _NOT_FORECAST) for span, _, is_unknown in steps if is_unknown]
    if not unknowns:
        return summary
    forecast = forecast._replace(seconds=None, seconds_low=None, seconds_high=None, peak_bytes=None)
    unknowns = [*summary.unknowns, *unknowns]
    return summary._replace(forecast=forecast, unknowns=unknowns, is_partial=True)


def _in_words(change: Change) -> Change:
    """One NumPy operation may be several of the IR, so a rewrite has no spelling in NumPy."""
    return change._replace(before=change.before or "an expression", after=change.in_words)
