"""Rewords a summary for Python users: keywords instead of flags, and no DML for NumPy code."""

from __future__ import annotations

import re

from foretell.reports.summary.changes import Change
from foretell.reports.summary.contents import Summary

_ASSUME_FLAGS = re.compile(r"--assume \S+(?: --assume \S+)*")
_DML_ADVICE = {"in one call of table": "at once with SciPy"}


def with_keywords(text: str) -> str:
    """Rewrites `--assume 3:trips=N` as `assume=["3:trips=N"]`."""

    def keyword(flags: re.Match[str]) -> str:
        quoted = [f'"{assumption}"' for assumption in flags[0].split()[1::2]]
        return f"assume=[{', '.join(quoted)}]"

    return _ASSUME_FLAGS.sub(keyword, text)


def for_python(summary: Summary, *, is_numpy: bool) -> Summary:
    unknowns = [(span, with_keywords(text)) for span, text in summary.unknowns]
    assumptions = [(span, with_keywords(text)) for span, text in summary.assumptions]
    summary = summary._replace(assumptions=assumptions, unknowns=unknowns, is_from_python=True)
    if not is_numpy:
        return summary
    advice = summary.advice
    for dml, numpy in _DML_ADVICE.items():
        advice = [x._replace(text=x.text.replace(dml, numpy)) for x in advice]
    return summary._replace(changes=[*map(_in_words, summary.changes)], advice=advice)


def _in_words(change: Change) -> Change:
    """One NumPy operation may be several of the IR, so a rewrite has no spelling in NumPy."""
    return change._replace(before=change.before or "an expression", after=change.in_words)
