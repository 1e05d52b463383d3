"""Which columns of a table the `columns` option of `read` asks for."""

from __future__ import annotations

from collections.abc import Sequence

from foretell.errors import suggestion
from foretell.io.source import Source, quoted


def chosen_columns(source: Source, names: Sequence[str]) -> Sequence[int]:
    """The positions in `names`, the file's data columns, of the columns asked for, in order."""
    wanted = source.options.columns
    if wanted is None:
        return range(len(names))
    positions: dict[str, list[int]] = {}
    for at, name in enumerate(names):
        positions.setdefault(name, []).append(at)
    chosen = []
    for column in wanted:
        if isinstance(column, int):
            if column > len(names):
                raise source.error(f"columns asks for column {column}, found {len(names)}")
            chosen.append(column - 1)
        elif column not in positions:
            hint = suggestion(column, names[:1000])
            raise source.error(f"no column is named {quoted(column)}{hint}")
        elif len(positions[column]) > 1:
            raise source.error(f"several columns are named {quoted(column)}; give its number")
        else:
            chosen += positions[column]
    return chosen
