"""Lays out the text of a forecast: headlines, a table that fits the terminal, and notes."""

from __future__ import annotations

import textwrap
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from foretell.reports.tables import table, table_width
from foretell.reports.units import printable, shortened

Row = dict[str, str]
"""A table row's cells, by column."""

MOST_LINES = 15
MISSED = "! "
EXTRAPOLATED = "~ "
COMPILED = "* "

_MEANINGS = {
    EXTRAPOLATED: "extrapolated from runs on smaller data, so less certain",
    COMPILED: "compiled: the forecast of a function under jit",
    MISSED: "the forecast was off by more than a factor of three",
}
_BAR_WIDTH = 6
_MOST_NOTES = 5
_MOST_NOTES_OF = {"python": MOST_LINES, "why": MOST_LINES}
CODE_WIDTH = 44
_NARROWEST_CODE = 20
_NARROWEST_HOW = 8
_FIRST_TO_GO = ("result", "bar", "runs", "calls", "memory", "peak", "actual peak")
_LABEL_WIDTH = len("assumed  ")


class Remark(NamedTuple):
    """A note, as it is shown."""

    place: str
    """Such as `line 7`, or empty."""
    text: str
    rows: Sequence[Hashable] = ()
    """Candidate keys for the note's row on the HTML page. The first that exists is used."""
    gain: str = ""

    def __str__(self) -> str:
        text = f"{self.place}: {self.text}" if self.place else self.text
        return text + f"; could save {self.gain}" * bool(self.gain)


Remarks = Mapping[str, Sequence[Remark]]
"""Notes by label, such as `advice`."""


def report_text(
    headlines: Iterable[str],
    columns: Sequence[str],
    rows: Sequence[Row],
    notes: Iterable[str],
    width: int | None,
) -> str:
    """Without a `width`, no line is cut or wrapped."""
    body = _laid_out(columns, rows, CODE_WIDTH) if width is None else _fitted(columns, rows, width)
    parts = [_wrapped(headlines, width, 2), "\n".join(body), _wrapped(notes, width, _LABEL_WIDTH)]
    return "\n\n".join(filter(None, parts))


def legend(rows: Iterable[Mapping[str, str]]) -> list[str]:
    """What the marks before these rows' times mean."""
    used = {row.get(column, "")[:2] for row in rows for column in ("time", "actual")}
    return [mark + meaning for mark, meaning in _MEANINGS.items() if mark in used]


def note_lines(remarks: Remarks, hint: str) -> Iterator[str]:
    for label, notes in remarks.items():
        for note in at_most(notes, _MOST_NOTES_OF.get(label, _MOST_NOTES), hint):
            yield label.ljust(_LABEL_WIDTH) + printable(str(note))


def at_most(notes: Sequence[Remark], most: int, hint: str) -> list[Remark]:
    """At most `most` distinct notes. If there are more, the last says how many are left out."""
    distinct = list({str(note): note for note in notes}.values())
    if len(distinct) > most:
        distinct[most - 1 :] = [Remark("", f"{len(distinct) - most + 1} more, with {hint}")]
    return distinct


def json_hint(is_from_python: bool) -> str:
    """How the reader asks for all the notes."""
    return "to_json()" if is_from_python else "--format json"


def sentences(notes: Iterable[Remark]) -> list[str]:
    return list(dict.fromkeys(map(str, notes)))


def bar(seconds: float, total: float) -> str:
    return "█" * round(_BAR_WIDTH * seconds / (total or 1))


def _wrapped(lines: Iterable[str], width: int | None, indent: int) -> str:
    if width is None:
        return "\n".join(lines)
    return "\n".join(textwrap.fill(line, width, subsequent_indent=" " * indent) for line in lines)


def _laid_out(columns: Sequence[str], rows: Sequence[Row], code_width: int) -> list[str]:
    cut = _with_short_code(rows, code_width)
    return table(columns, cut, left={"code", "bar", "result", "how"}, unnamed={"bar"})


def _with_short_code(rows: Sequence[Row], width: int) -> list[Row]:
    return [row | {"code": shortened(row["code"], width)} for row in rows]


def _fitted(columns: Sequence[str], rows: Sequence[Row], width: int) -> list[str]:
    """Fits the table to `width` without cutting a figure. Results move below their rows, and then
    whole columns are dropped."""

    def excess(shown: Sequence[str], code_width: int) -> int:
        cut = _with_short_code(rows, code_width)
        return max(0, table_width(shown, cut, unnamed={"bar"}) - width)

    figures, dropped = [x for x in columns if x != "how"], []
    for column in _FIRST_TO_GO:
        if column in figures and excess(figures, _NARROWEST_CODE):
            figures.remove(column)
            dropped.append(column)
    has_how = not dropped and not excess(figures, _NARROWEST_CODE + _NARROWEST_HOW)
    shown = figures + ["how"] * has_how
    cut = max(excess(shown, CODE_WIDTH) // 2, excess(figures, CODE_WIDTH))
    code_width = max(_NARROWEST_CODE, CODE_WIDTH - cut)
    while code_width > _NARROWEST_CODE and excess(figures, code_width + _NARROWEST_HOW * has_how):
        code_width -= 1
    heading, *body = _laid_out(shown, rows, code_width)
    lines = [heading]
    for row, line in zip(rows, body, strict=True):
        lines.append(line)
        if "result" in dropped and "result" in row:
            lines.append(f"{' ' * heading.index('code')}→ {row['result']}")
    return [shortened(line, width) for line in lines]
