"""Samples a file's elements, so that a forecast can count labels. No result may depend on them."""

from __future__ import annotations

import csv
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from foretell.errors import ScriptError
from foretell.io.detection import detect_format
from foretell.io.options import Options
from foretell.io.sampling import PLACE, sampled_lines, source_to_sample
from foretell.io.source import Source
from foretell.support.lazy import np

_MOST_ELEMENTS = 100_000


class SampledElements(NamedTuple):
    table: Any = None
    """Rows and columns from all over the file, in order. From a text file they are strings."""
    names: Sequence[str] = ()
    places: tuple[Sequence[int], Sequence[int]] = ((), ())
    """For a sparse format, the rows and the columns of some of its entries."""


def sample_elements(path: str, arguments: Options, side: int) -> SampledElements:
    """Samples at most `side` columns, and at least `side` rows if it finds that many."""
    with suppress(ScriptError, OSError, ValueError, csv.Error, zlib.error):
        if source := source_to_sample(path, arguments):
            name = detect_format(source).name
            if name in _SAMPLERS:
                return _SAMPLERS[name](source, side)
    return SampledElements()


def _spread(count: int, most: int) -> Any:
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.int64)


def _table(source: Source, side: int) -> SampledElements:
    from foretell.io.formats.csv.layout import find_layout
    from foretell.io.formats.csv.records import records

    layout = find_layout(source)
    lines = sampled_lines(source).seen[layout.skip :]
    lines = [
        lines[at] for at in _spread(len(lines), max(side, _MOST_ELEMENTS // max(1, layout.width)))
    ]
    columns = [layout.chosen[at] for at in _spread(len(layout.chosen), side)]
    fields = (x.fields for x in records("\n".join(lines).encode(), layout.sep))
    rows = [[row[at] for at in columns] for row in fields if len(row) == layout.width]
    return SampledElements(np.array(rows, object) if rows else None, layout.names)


def _array(source: Source, side: int) -> SampledElements:
    if len(source.parts) > 1 or source.parts[0].is_gzipped:
        return SampledElements()
    array = np.load(source.parts[0].name, mmap_mode="r", allow_pickle=False)
    if array.ndim not in (1, 2) or array.dtype.kind not in "biuf" or not array.size:
        return SampledElements()
    array = array.reshape(len(array), -1)
    rows, cols = (
        _spread(len(array), side * (1 + 15 * (array.shape[1] == 1))),
        _spread(array.shape[1], side),
    )
    return SampledElements(np.array(array[np.ix_(rows, cols)], float))


def _triples(source: Source, _: int) -> SampledElements:
    places = [x for line in sampled_lines(source).seen if (x := PLACE.match(line))]
    return SampledElements(places=([int(x[1]) for x in places], [int(x[2]) for x in places]))


def _labelled_rows(source: Source, _: int) -> SampledElements:
    lines = sampled_lines(source).seen
    return SampledElements(
        places=((), [int(x) for y in lines for x in re.findall(r"(\d{1,18}):", y)])
    )


_SAMPLERS = {
    "csv": _table,
    "npy": _array,
    "text": _triples,
    "mm": _triples,
    "libsvm": _labelled_rows,
}
