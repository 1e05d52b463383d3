"""The columns and row groups of a file or a folder, from the footers and the folders' names."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote
from weakref import WeakKeyDictionary

from foretell.io.columns import chosen_columns
from foretell.io.formats.parquet.files import KIND_KEY, opened
from foretell.io.formats.parquet.types import frame_type
from foretell.io.source import Part, Source, quoted
from foretell.support.lazy import pa

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_MISSING_KEY = "__HIVE_DEFAULT_PARTITION__"
_KEY_TYPES = {
    "int64": r"0|-?[1-9]\d{0,17}",
    "double": r"-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d+)?",
    "bool": r"[Tt]rue|[Ff]alse",
}

Key = tuple[str, int]
"""A column's name, and how many columns before it have that name too."""


class File(NamedTuple):
    part: Part
    heights: list[int]
    """The heights of its row groups."""
    constants: dict[Key, str | None]
    """The columns that only the names of its folders hold."""


class Outline(NamedTuple):
    files: list[File]
    keys: list[Key]
    schema: Any
    """The schema of the chosen columns, in the types that a frame holds."""
    stored_types: list[Any]
    was_frame: bool

    @property
    def shape(self) -> tuple[int, int]:
        return sum(sum(x.heights) for x in self.files), len(self.keys)


_outlines: WeakKeyDictionary[Source, Outline] = WeakKeyDictionary()


def outline_of(source: Source) -> Outline:
    if source not in _outlines:
        _outlines[source] = _outline(source)
    return _outlines[source]


def keys_of(names: Iterable[str]) -> list[Key]:
    seen: Counter[str] = Counter()
    keys = []
    for name in names:
        keys.append((name, seen[name]))
        seen[name] += 1
    return keys


def _outline(source: Source) -> Outline:
    files: list[File] = []
    forms: list[tuple[File, Any]] = []  # each schema, with the first file that has it
    for part in source.parts:
        file, schema = _footer(part, source.room)
        files.append(file)
        if file.constants.keys() != files[0].constants.keys():
            raise part.error(f"its folders name other columns than those of {files[0].part.name}")
        if not forms or (any(file.heights) and not any(schema.equals(x) for _, x in forms)):
            forms.append((file, schema))
    if len(forms) > 1 and not any(forms[0][0].heights):
        del forms[0]
    columns = [_columns(schema, files) for _, schema in forms]
    first = forms[0][1]
    keys = _chosen(source, _data_keys(columns[0], first), columns[0])
    for (file, schema), own in zip(forms, columns, strict=True):
        odd = [x for x in keys if x not in own]
        if not source.options.columns:
            odd += [x for x in _data_keys(own, schema) if x not in columns[0]]
        if odd:
            raise file.part.error(
                f"only one of it and {forms[0][0].part.name} has a column {quoted(odd[0][0])}; "
                "pass columns=[...] to read those that all parts have"
            )
    fields = [_unified(source, [own[key] for own in columns]) for key in keys]
    was_frame = (first.metadata or {}).get(KIND_KEY) == b"frame"
    return Outline(files, keys, pa.schema(fields), [columns[0][x].type for x in keys], was_frame)


def _footer(part: Part, room: float) -> tuple[File, Any]:
    with opened(part, room) as (file, _):
        footer, schema = file.metadata, file.schema_arrow
        heights = [footer.row_group(at).num_rows for at in range(footer.num_row_groups)]
        if footer.num_rows != sum(heights) or min(heights, default=0) < 0:
            raise part.error(f"expected {footer.num_rows:,} rows, found {sum(heights):,}")
        names = set(schema.names)
    pairs = [[*map(unquote, folder.split("=", 1))] for folder in part.partition]
    constants = {(k, 0): None if x == _MISSING_KEY else x for k, x in pairs if k not in names}
    return File(part, heights, constants), schema


def _columns(schema: Any, files: Sequence[File]) -> dict[Key, Any]:
    """The fields by key. Partition columns from folder names come last, as in Spark and pandas."""
    columns = dict(zip(keys_of(schema.names), schema, strict=True))
    for key in files[0].constants:
        texts = {text for x in files if (text := x.constants[key]) is not None}
        fitting = (x for x, form in _KEY_TYPES.items() if all(re.fullmatch(form, y) for y in texts))
        columns[key] = pa.field(key[0], pa.type_for_alias(next(fitting, "string")))
    return columns


def _data_keys(columns: Iterable[Key], schema: Any) -> list[Key]:
    """The columns other than the row labels of pandas and Dask."""
    try:
        stated = json.loads(schema.metadata[b"pandas"])["index_columns"]
        index = {x for x in stated if isinstance(x, str)}
    except (TypeError, LookupError, ValueError, RecursionError):
        index = set()
    return [x for x in columns if x[0] not in index and not _UNNAMED_INDEX.fullmatch(x[0])]


def _chosen(source: Source, data: list[Key], columns: dict[Key, Any]) -> list[Key]:
    """The columns to read. Row labels can be asked for by name."""
    named = set(source.options.columns or ())
    offered = list(dict.fromkeys([*data, *[x for x in columns if x[0] in named]]))
    return [offered[at] for at in chosen_columns(source, [name for name, _ in offered])]


def _unified(source: Source, fields: Sequence[Any]) -> Any:
    """One field for all parts, which may mix integers, doubles, and no type if all are missing."""
    name = fields[0].name
    types = {frame_type(x.type) for x in fields if not pa.types.is_null(x.type)} or {pa.float64()}
    held = next(iter(types))
    if len(types) > 1:
        schemas = [pa.schema([(name, x)]) for x in types]
        try:
            held = pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        except pa.ArrowException:
            found = " and ".join(sorted(map(str, types)))
            raise source.error(
                f"its parts hold {found} in column {quoted(name)}; "
                "pass columns=[...] to read the others"
            ) from None
    return pa.field(name, held, metadata=fields[0].metadata)
