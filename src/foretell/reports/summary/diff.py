"""What changed between two plans."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable

from foretell.reports.comparison import Compared, Comparison, from_to
from foretell.reports.layout import CODE_WIDTH
from foretell.reports.summary.json_report import Json
from foretell.reports.tables import table
from foretell.reports.units import counted, duration, memory, printable, shortened

_NOTABLE_RATIO = 1.1
_LEAST_SHARE = 0.01
_MOST_LINES = 20
_COLUMNS = ("", "line", "code", "time", "memory", "how")


def compared_plans(old: Json, new: Json) -> Comparison:
    totals = [
        _compared(label, old["forecast"][key], new["forecast"][key], unit)
        for label, key, unit in (
            ("time", "seconds", duration),
            ("peak memory", "peak_bytes", memory),
        )
    ]
    was, now = ({(x["rule"], x["before"]) for x in plan["changes"]} for plan in (old, new))
    notes = [
        (label, printable(f"{rule}: {code}"))
        for label, rules in (("no longer", was - now), ("now", now - was))
        for rule, code in sorted(rules)
    ]
    title = from_to(*(printable(str(plan.get("title", plan["script"]))) for plan in (old, new)))
    return Comparison(title, totals, _COLUMNS, _rows(old, new), notes)


def diff_text(old: Json, new: Json) -> str:
    _, totals, columns, rows, notes = compared_plans(old, new)
    cut = [row | {"code": shortened(row["code"], CODE_WIDTH)} for row in rows]
    parts = [
        [", ".join(f"{total.label} {total.text}" for total in totals)],
        table(columns, cut, left={"code", "how"}) if rows else ["no line differs much"],
        [f"{label:<11}{text}" for label, text in notes],
    ]
    return "\n\n".join("\n".join(part) for part in parts if part)


def _compared(
    label: str, a: float | None, b: float | None, unit: Callable[[float], str]
) -> Compared:
    ratio = b / a if a and b is not None else None
    change = (
        "" if ratio is None else f"{ratio:,.1f} times as much" if ratio > 2 else f"{ratio - 1:+.0%}"
    )
    return Compared(label, _shown(a, unit), _shown(b, unit), change, (ratio or 0) > _NOTABLE_RATIO)


def _by_code(plan: Json) -> dict[tuple[str, str, int], Json]:
    """Lines are matched by their text, as an edit above them changes their numbers."""
    seen: Counter[tuple[str, str]] = Counter()
    lines, folder = {}, os.path.join(os.path.dirname(plan["script"]), "")
    for line in plan["lines"]:
        file = "" if line["file"] == plan["script"] else line["file"].removeprefix(folder)
        key = file, line["code"]
        seen[key] += 1
        lines[*key, seen[key]] = line
    return lines


def _rows(old: Json, new: Json) -> list[dict[str, str]]:
    before, after = _by_code(old), _by_code(new)
    least = {
        name: _LEAST_SHARE
        * max([line[name] or 0 for line in (*before.values(), *after.values())], default=0)
        for name in ("seconds", "bytes")
    }
    absent = {"seconds": 0, "bytes": 0}
    weighed = []
    for key in before | after:
        a, b = before.get(key, absent), after.get(key, absent)
        if not any(_differs(a[name], b[name], least[name]) for name in least):
            continue
        line = after.get(key) or before[key]
        both = key in before and key in after
        row = {
            "": " " if both else "+" if key in after else "-",
            "line": printable(f"{os.path.basename(key[0])}:".lstrip(":") + str(line["line"]))
            * bool(line["line"]),
            "code": printable(line["code"]),
            "time": from_to(_time(a), _time(b)) if both else _time(line),
            "memory": _change(a["bytes"], b["bytes"], memory)
            if both
            else _shown(line["bytes"], memory),
            "how": printable(line["how"]),
        }
        weighed.append((abs((a["seconds"] or 0) - (b["seconds"] or 0)), row))
    rows = [row for _, row in sorted(weighed, key=lambda pair: -pair[0])]
    if len(rows) > _MOST_LINES:
        rows[_MOST_LINES:] = [{"code": counted(len(rows) - _MOST_LINES, "other line")}]
    return rows


def _time(line: Json) -> str:
    per_iteration = bool(line.get("per_trip")) and line["seconds"] is not None
    return _shown(line["seconds"], duration) + "/iter" * per_iteration


def _differs(a: float | None, b: float | None, least: float) -> bool:
    if a is None or b is None:
        return (a is None) != (b is None)
    return abs(a - b) > least and max(a, b) > _NOTABLE_RATIO * min(a, b)


def _shown(figure: float | None, unit: Callable[[float], str]) -> str:
    return "?" if figure is None else unit(figure)


def _change(a: float | None, b: float | None, unit: Callable[[float], str]) -> str:
    return from_to(_shown(a, unit), _shown(b, unit))
