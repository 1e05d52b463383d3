"""A plan's source, with the text report's figures beside each line."""

from __future__ import annotations

from collections.abc import Hashable

from foretell.forecast.external import Place
from foretell.ir.spans import Source
from foretell.reports.html.page import Json
from foretell.reports.layout import MISSED, MOST_LINES
from foretell.reports.places import file_name
from foretell.reports.summary.contents import RowKey, Summary
from foretell.reports.summary.lines import Line
from foretell.reports.summary.wording import Rows, line_label
from foretell.reports.units import duration, shortened

_MOST_LINES = 2000
_LONGEST_LINE = 2000


class Listing:
    """The source rows of the page. Start-up is line 0 of the main file, and the costliest lines of
    a library function follow its call."""

    def __init__(self, summary: Summary) -> None:
        self._summary, self._table = summary, Rows(summary)
        main = summary.main
        self._lines = {(line.source, line.number): line for line in summary.lines}
        self._made = {array.place for array in summary.forecast.alive_at_peak[:MOST_LINES]}
        start_up = {"place": "start-up", "seconds": summary.forecast.startup.seconds}
        self.rows: dict[Hashable, Json] = {
            RowKey(main, 0): {**self._table.start_up(), **start_up, "weight": self._table.rest}
        }
        self.keys: dict[Place | None, RowKey] = {}
        for source in dict.fromkeys([main, *(source for source, _ in self._lines)]):
            self._add_file(source)

    def _add_file(self, source: Source) -> None:
        heading = None if source is self._summary.main else file_name(source.name)
        numbers = sorted(self._numbers(source))
        if len(numbers) > _MOST_LINES:
            own = [line for line in self._summary.lines if line.source is source]
            own.sort(key=self._table.weight, reverse=True)
            numbers = sorted(line.number for line in own[:_MOST_LINES])
            heading = (
                f"{file_name(source.name)}: the {len(numbers):,} costliest "
                f"of {len(source.lines):,} lines"
            )
        for number in numbers:
            line, key = self._lines.get((source, number)), RowKey(source, number)
            code = source.lines[number - 1].rstrip()
            self._add(key, line, {"line": str(number), "code": code, "heading": heading})
            heading = None
            if line is not None:
                self._add_inside(line, key)

    def _numbers(self, source: Source) -> set[int]:
        """The line numbers to show: all of a DML script, but only the relevant ones of a Python
        file, which may hold secrets."""
        is_dml = not self._summary.is_from_python or source.name.endswith((".dml", "<script>"))
        if is_dml and not source.in_library:
            return set(range(1, len(source.lines) + bool(source.lines[-1])))
        numbers: set[int] = set()
        for line in (x for x in self._summary.lines if x.source is source):
            numbers.update([line.number], () if is_dml else line.heads)
        for operation in (x for line in self._summary.lines for x in line.operations.values()):
            for span in (x for x in operation.spans if x.source is source):
                first, last = span.line_range
                numbers.update(range(first, last + 1))
        return numbers

    def _add_inside(self, call: Line, key: RowKey) -> None:
        position = len(self.rows) - 1
        ranked = sorted(call.inside.values(), key=self._table.weight, reverse=True)
        hidden = [x for x in ranked[MOST_LINES:] if x.place not in self._made]
        for line in (x for x in ranked if x not in hidden):
            label = line_label(line.source, line.number, self._summary.main)
            cells = {"line": "", "file": label, "code": line.code, "call": position}
            self._add(RowKey(line.source, line.number, key), line, cells)
        if hidden:
            self.rows[key, "others"] = {**self._table.others(hidden), "call": position}

    def _add(self, key: RowKey, line: Line | None, cells: Json) -> None:
        main = self._summary.main
        place = "line " * (key.source is main) + line_label(key.source, key.line, main)
        cells |= {"code": shortened(cells["code"], _LONGEST_LINE), "place": place}
        self.rows[key] = self._figures(key, line) | cells
        self.keys.setdefault(Place(key.source.name, key.line), key)

    def _figures(self, key: RowKey, line: Line | None) -> Json:
        table = self._table
        if line is None:
            return {"time": table.counted_at(Place(key.source.name, key.line))}
        cells: Json = dict(table.row(line))
        if line.has("per_iteration") and cells["time"] and line.seconds and not line.runs_outside:
            cells["time"] = f"{duration(line.seconds)}/iter"  # a narrow page hides the runs
        is_missed = cells.get("actual", "").startswith(MISSED)
        return cells | {"seconds": line.seconds, "weight": table.weight(line), "missed": is_missed}
