"""Tables of plain text, laid out by rich."""

from __future__ import annotations

import io
from collections.abc import Container, Mapping, Sequence

_GAP = 2

Rows = Sequence[Mapping[str, str]]
"""Each row maps columns to cells, and may leave some columns out."""


def table(
    columns: Sequence[str], rows: Rows, *, left: Container[str], unnamed: Container[str] = ()
) -> list[str]:
    """The heading and one line for each row. Columns are aligned right, except those in `left`."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    widths = _widths(columns, rows, unnamed)
    grid = Table.grid(
        *[Column(justify="left" if x in left else "right", no_wrap=True) for x in widths],
        padding=(0, _GAP, 0, 0),
    )
    for row in ({x: x for x in columns if x not in unnamed}, *rows):
        grid.add_row(*[Text(row.get(x, "")) for x in widths])  # a Text is never read as markup
    text = io.StringIO()
    width = table_width(columns, rows, unnamed=unnamed)
    # Set everything, so that neither the environment nor a notebook affects the output.
    console = Console(
        file=text,
        width=width,
        height=1,
        color_system=None,
        force_jupyter=False,
        legacy_windows=False,
    )
    console.print(grid)
    return [line.rstrip() for line in text.getvalue().splitlines()]


def table_width(columns: Sequence[str], rows: Rows, *, unnamed: Container[str] = ()) -> int:
    """The width of `table` in terminal columns, which is much quicker to find than its layout."""
    return sum(width + _GAP for width in _widths(columns, rows, unnamed).values()) - _GAP


def _widths(columns: Sequence[str], rows: Rows, unnamed: Container[str]) -> dict[str, int]:
    """An empty column without a heading is left out."""
    from rich.cells import cell_len

    cells = {x: [x * (x not in unnamed), *[row.get(x, "") for row in rows]] for x in columns}
    return {x: width for x in columns if (width := max(map(cell_len, cells[x])))}
