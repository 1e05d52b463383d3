"""A list in a folder: a file called POSITION_NAME for each entry."""

from __future__ import annotations

from collections.abc import Callable

from foretell.errors import ScriptError
from foretell.io import paths
from foretell.io.metadata import AUTHOR, metadata_path
from foretell.io.options import Options
from foretell.io.source import Source, quoted
from foretell.ops.number_text import format_double, parse_double
from foretell.ops.values import ListValue, Value

_NO_NAME = "null"


def entry_names(value: ListValue) -> list[str]:
    names = value.names or [_NO_NAME] * len(value.items)
    for name in names:
        if any(c in name for c in "/\\\0") or name.endswith(".mtd"):
            raise ScriptError(f"cannot write the list: {quoted(name)} cannot name a file")
    return [f"{position}_{name}" for position, name in enumerate(names)]


def read_list(source: Source, read_entry: Callable[[str, Options], Value]) -> ListValue:
    if not paths.is_folder(source.path):
        raise source.error("expected a list, which is a folder, but found a file")
    files: dict[int, str] = {}
    for file in paths.names_in(source.path):
        if file.startswith((".", "_")) or file.endswith(".mtd"):
            continue
        position, underscore, _ = file.partition("_")
        if not (underscore and position.isdecimal()) or int(position) in files:
            raise source.error(f"expected one POSITION_NAME file for each entry, found {file}")
        files[int(position)] = file
    length = source.options.rows
    if length is not None and length != len(files):
        raise source.error(f"{source.who_says('rows')} says {length} entries, found {len(files)}")
    items, names = [], []
    for at in range(len(files)):
        if at not in files:
            raise source.error(f"the entry whose name starts with {at}_ is missing")
        path = paths.inside(source.path, files[at])
        # Only its own .mtd tells a scalar from a matrix, and Matrix Market has none.
        if not paths.exists(metadata_path(path)) and source.options.format != "mm":
            raise source.error(f"{metadata_path(files[at])} is missing")
        items.append(read_entry(path, Options()))
        names.append(files[at].partition("_")[2])
    if all(name == _NO_NAME for name in names):
        return ListValue(tuple(items))
    if source.options.author != AUTHOR:
        items = [_retyped(source, *entry) for entry in zip(names, items, strict=True)]
    return ListValue(tuple(items), tuple(names))


def _retyped(source: Source, name: str, item: Value) -> Value:
    """SystemDS stores the doubles of a named list as strings."""
    number = parse_double(item) if type(item) is str else None
    if number is None or format_double(number) != item:
        return item
    source.warn(f"{source.path}: entry {name} is stored as a string, and read as the number {item}")
    return number
