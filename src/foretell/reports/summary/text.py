"""The default report: the answer first, then time and memory for each source line."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence

from foretell.reports.summary.contents import Note, Summary
from foretell.reports.summary.gpu_wording import gpu_description, measured_on_gpu
from foretell.reports.summary.placement_wording import (
    placement_notes,
    store_description,
    where_it_runs,
)
from foretell.reports.summary.savings import reuse_notes, reuse_total
from foretell.reports.summary.site_wording import site_lines
from foretell.reports.summary.wording import (
    MOST_LINES,
    MOST_LINES_OF_A_FUNCTION,
    Rows,
    failure_place,
    forecast_time,
    jit_times,
    machine_name,
    notable_changes,
    place_name,
    source_name,
)
from foretell.reports.units import duration, memory, printable, shortened, table

_MOST_NOTES = 5
_CODE_WIDTH = 44
_NARROWEST_CODE = 20
_NARROWEST_HOW = 8
_COLUMNS = ("line", "code", "runs", "calls", "time", "actual", "bar", "memory", "result", "how")
_MEASURED_COLUMNS = ("calls", "actual", "result")
_FIRST_TO_GO = ("result", "bar", "runs", "calls", "memory")
_LABEL_WIDTH = len("assumed  ")


def summary_text(summary: Summary, width: int | None = None) -> str:
    """Without a `width`, no line is cut or wrapped."""
    notes = [
        *_notes("reused", reuse_notes(summary), summary),
        *_notes("placed", placement_notes(summary), summary),
        *_notes("python", summary.left_to_python, summary, MOST_LINES),
        *_notes("why", summary.reasons, summary, MOST_LINES),
        *_notes("memory", summary.memory_notes, summary),
        *_notes("assumed", summary.assumptions, summary),
        *_notes("unknown", summary.unknowns, summary),
        *_notes("changed", notable_changes(summary), summary),
        *_notes("advice", [(x.span, x.text) for x in summary.advice], summary),
    ]
    parts = [
        _wrapped(_headlines(summary), width, 2),
        _table(summary, width),
        _wrapped(notes, width, _LABEL_WIDTH),
    ]
    return "\n\n".join(filter(None, parts))


def _wrapped(lines: Iterable[str], width: int | None, indent: int) -> str:
    if width is None:
        return "\n".join(lines)
    return "\n".join(textwrap.fill(line, width, subsequent_indent=" " * indent) for line in lines)


def _headlines(summary: Summary) -> list[str]:
    forecast, machine, actual = summary.forecast, summary.machine, summary.actual
    peak = "unknown memory" if forecast.peak_bytes is None else memory(forecast.peak_bytes)
    where = machine_name(machine)
    lines = [
        f"{printable(source_name(summary.main))} ({where}): {_times(summary)}, "
        f"{peak} at peak (budget {memory(machine.budget())}), {where_it_runs(summary)}",
        *filter(None, [store_description(summary), gpu_description(summary)]),
        *site_lines(summary),
    ]
    if actual is not None:
        measured = "" if actual.peak_bytes is None else f", {memory(actual.peak_bytes)} at peak"
        if summary.is_from_python and actual.peak_bytes is not None:
            measured += " (of the whole process so far)"
        measured += measured_on_gpu(summary) + reuse_total(summary)
        if summary.left_to_python:
            measured += "; the executor stood in for NumPy, and takes longer for small steps"
        until = ""
        if actual.failure is not None:
            place = failure_place(actual.failure, summary.main)
            until = " until it failed" + f" at {place}" * bool(place)
        lines.append(f"measured{until}: {duration(actual.seconds)}{measured}")
    return lines


def _times(summary: Summary) -> str:
    if (times := jit_times(summary)) is None:
        return f"about {forecast_time(summary)}"
    first = duration(summary.forecast.startup.seconds)
    later = "about " * times[0][0].isdigit() + times[0]
    return f"{later} ({times[1]} without jit), {first} more in the first call"


def _notes(
    label: str, notes: Sequence[Note], summary: Summary, most: int = _MOST_NOTES
) -> list[str]:
    main = summary.main
    lines = list(dict.fromkeys(f"{place_name(x, main)}: {printable(text)}" for x, text in notes))
    if len(lines) > most:
        lines[most - 1 :] = [f"{len(lines) - most + 1} more, with {summary.json_hint}"]
    return [label.ljust(_LABEL_WIDTH) + line for line in lines]


def _laid_out(columns: Sequence[str], rows: Sequence[dict[str, str]], code_width: int) -> list[str]:
    cut = [row | {"code": shortened(row["code"], code_width)} for row in rows]
    return table(columns, cut, left={"code", "bar", "result", "how"}, unnamed={"bar"})


def _fitted(columns: list[str], rows: Sequence[dict[str, str]], width: int) -> list[str]:
    """No figure is cut: a result moves below its row, and then whole columns go."""

    def excess(shown: Sequence[str], code_width: int) -> int:
        return max(0, max(map(len, _laid_out(shown, rows, code_width))) - width)

    figures, dropped = [x for x in columns if x != "how"], []
    for column in _FIRST_TO_GO:
        if column in figures and excess(figures, _NARROWEST_CODE):
            figures.remove(column)
            dropped.append(column)
    has_how = not dropped and not excess(figures, _NARROWEST_CODE + _NARROWEST_HOW)
    shown = figures + ["how"] * has_how
    cut = max(excess(shown, _CODE_WIDTH) // 2, excess(figures, _CODE_WIDTH))
    code_width = max(_NARROWEST_CODE, _CODE_WIDTH - cut)
    while code_width > _NARROWEST_CODE and excess(figures, code_width + _NARROWEST_HOW * has_how):
        code_width -= 1
    heading, *body = _laid_out(shown, rows, code_width)
    lines = [heading]
    for row, line in zip(rows, body, strict=True):
        lines.append(line)
        if "result" in dropped and "result" in row:
            lines.append(f"{' ' * heading.index('code')}→ {row['result']}")
    return [shortened(line, width) for line in lines]


def _table(summary: Summary, width: int | None) -> str:
    cells = Rows(summary)
    lines = summary.lines
    ranked = sorted(filter(cells.matters, lines), key=cells.weight, reverse=True)
    ranked.sort(key=lambda line: (not line.has_failed, not cells.bears_on_failure(line)))
    shown = set(ranked[: MOST_LINES_OF_A_FUNCTION if summary.without_jit else MOST_LINES])
    heads = {(x.source, number) for x in shown if x.verdict for number in x.heads}
    shown.update(x for x in lines if (x.source, x.number) in heads)
    rows = [cells.row(line) for line in lines if line in shown]
    if hidden := [line for line in lines if line not in shown]:
        rows.append(cells.others(hidden))
    rows.append(cells.start_up())
    columns = [x for x in _COLUMNS if summary.actual is not None or x not in _MEASURED_COLUMNS]
    if width is None:
        return "\n".join(_laid_out(columns, rows, _CODE_WIDTH))
    return "\n".join(_fitted(columns, rows, width))
