"""What the Graphviz reports share: their style, heat colours and quoting."""

from __future__ import annotations

from foretell.reports.units import printable

DEFAULTS = (
    'graph [fontname="Helvetica", fontsize=11, labeljust="l", style="rounded", color="gray55",'
    " ranksep=0.3, newrank=true];",
    'node [fontname="Helvetica", fontsize=10, shape="box", style="filled", fillcolor="white"];',
    'edge [fontname="Helvetica", fontsize=9, color="gray35", arrowsize=0.7];',
)
_HOTTEST = (244, 109, 67)
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def heat(share: float) -> str:
    return "#" + "".join(f"{round(255 - share * (255 - part)):02x}" for part in _HOTTEST)


def quoted(*lines: str) -> str:
    """A quoted DOT label. Graphviz interprets backslashes and HTML entities, even between
    quotes."""
    return '"' + "\\n".join(printable(line).translate(_ESCAPES) for line in lines) + '"'
