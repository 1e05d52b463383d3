"""The files and arrays that a trace starts from, checked against their fingerprints."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from foretell.api.inputs import readings, to_input
from foretell.errors import ForetellError, ScriptError, UsageError
from foretell.ir.info import DTYPE_BYTES
from foretell.lineage import fingerprints
from foretell.lineage.history import LineageItem
from foretell.lineage.patches import ARRAY
from foretell.ops.storage import dense
from foretell.ops.values import ArrayValue, Value, is_array, is_federated, is_matrix, is_sparse
from foretell.support.lazy import np

NO_FINGERPRINT = "a federated matrix has no fingerprint, so this cannot be replayed"


class Inputs(NamedTuple):
    """The inputs of a trace, by the number of their lineage item."""

    arrays: Mapping[int, Value]
    paths: Mapping[int, str]


def checked_inputs(item: LineageItem, given: Mapping[str, Any] | Iterable[Any]) -> Inputs:
    items = item._items
    sources = {x: source for x in items.ancestry([item._number]) if (source := items.source_of(x))}
    names = {name for name, _ in sources.values()}
    if hasattr(given, "shape") or isinstance(given, str):
        raise UsageError("inputs must be a list of arrays, or a mapping from names")
    named = given if isinstance(given, Mapping) else {}
    for name in sorted(named.keys() - names - {*map(os.path.basename, names)}):
        listed = ", ".join(sorted(names)) or "none"
        raise UsageError(f"the trace has no input {name}; it has {listed}")
    unnamed = [] if isinstance(given, Mapping) else list(given)
    offered = dict(x for value in unnamed for x in _forms("an input", value))
    arrays, paths = {}, {}
    for number, (name, fingerprint) in sources.items():
        if items.nodes[number].op != ARRAY:
            path = named.get(name, named.get(os.path.basename(name), name))
            if not isinstance(path, str | os.PathLike):
                raise UsageError(f"the input {name} is a file, so it needs a path")
            paths[number] = _file(os.fspath(path), fingerprint)
            continue
        if not fingerprint:
            raise ScriptError(NO_FINGERPRINT)
        value = named.get(name, item._arrays.get(name))
        found = offered.get(fingerprint)
        if found is None and value is not None:
            found = next((x for key, x in _forms(name, value) if key == fingerprint), None)
        if found is None and (value is not None or unnamed):
            raise ScriptError(f"the array {name} has changed since the trace was made")
        if found is None:
            raise ScriptError(f"the trace starts from an array, {name}, which must be given")
        arrays[number] = found
    return Inputs(arrays, paths)


def _forms(name: str, value: Any) -> Iterator[tuple[str, Value]]:
    """Each form in which a run may have taken the value, with its fingerprint."""
    if (array := _as_array(value)) is not None:
        yield fingerprints.of_value(array), array
        if array.array.ndim > 2 or array.array.dtype.kind == "c":
            return
        if array.array.ndim == 2 and array.array.flags.fnc:
            yield fingerprints.of_value(turned := ArrayValue(array.array.T)), turned
        value = value.array if is_array(value) else value
    forms = [to_input(name, value)]
    yield fingerprints.of_value(forms[0]), forms[0]
    for kinds in readings({name: value}):
        with suppress(ForetellError):
            forms += [to_input(name, value, kinds[name])] if kinds else []
    if forms[0] is not None and is_matrix(forms[0]) and getattr(value, "ndim", 0) == 2:
        is_by_column = getattr(value, "format", None) == "csc"
        if is_by_column or (not is_sparse(forms[0]) and not _is_by_row(value)):
            forms.append(to_input(name, value.T) if is_by_column else dense(forms[0].T))
    yield from ((fingerprints.of_value(x), x) for x in forms[1:])


def _as_array(value: Any) -> ArrayValue | None:
    """The value in its own shape and dtype, as lazy arrays take it, or None if it is no array."""
    if (
        is_array(value)
        or hasattr(value, "tocsr")
        or isinstance(value, Mapping | str)
        or is_federated(value)
    ):
        return value if is_array(value) else None
    try:
        elements = np.asarray(value)
    except (ValueError, TypeError, ForetellError):  # such as a ragged list
        return None
    if elements.dtype.name not in DTYPE_BYTES:
        return None
    return ArrayValue(np.require(elements, elements.dtype.name, "A").view())


def _is_by_row(array: Any) -> bool:
    return bool(getattr(getattr(array, "flags", None), "c_contiguous", False))


def _file(path: str, fingerprint: str) -> str:
    if not fingerprint:
        raise ScriptError(
            f"{path} was a pipe or a URL, so foretell cannot check that it is unchanged"
        )
    if not os.path.exists(path):
        raise ScriptError(f"the input {path} is gone; if it has moved, give its new path")
    if fingerprints.Files().of(path) != fingerprint:
        raise ScriptError(f"the input {path}, or its .mtd, has changed since the trace was made")
    return path
